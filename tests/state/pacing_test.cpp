// The rate controller and its queue against providers' kinds of rate limit, on a simulated clock.
#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>

#include "backstop/state/rate_controller.hpp"
#include "backstop/state/stated_limits.hpp"
#include "backstop/state/turn_queue.hpp"

namespace backstop::state {
namespace {

using namespace std::chrono_literals;

enum class Limiter { fixed_window, sliding_window, bucket, random_third };

struct Batch {
  Limiter limiter = Limiter::fixed_window;
  double per_second = 40;                // of typical requests
  double later_per_second = per_second;  // from 5 s on
  Duration window = 1s;
  bool tells_retry_after = false;
  bool by_tokens = false;
  int requests = 600;
  int callers = 100;
  Duration refusal_takes = 3ms;
};

class BatchRun {
 public:
  BatchRun(Batch batch, unsigned seed) : batch_(batch), random_(seed), phase_(random_() % 1000 * 1ms) {
    for (int i = 0; i < batch.callers; ++i) at(i * 300us, [this] { next_request(); });
    while (!events_.empty()) {
      auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
  }

  int calls = 0;
  Duration last_begun{};
  double seconds() const { return std::chrono::duration<double>(finished_ - start_).count(); }
  // What the quota allows for, were it spread evenly.
  double ideal_seconds() const {
    const double early = 5 * batch_.per_second;
    return work_ <= early ? work_ / batch_.per_second : 5 + (work_ - early) / batch_.later_per_second;
  }

 private:
  static constexpr std::int64_t typical_tokens = 1000;

  void at(Duration wait, std::function<void()> event) { events_.emplace(now_ + wait, std::move(event)); }

  void next_request() {
    if (begun_++ >= batch_.requests) return;
    last_begun = now_ - start_;
    const std::int64_t tokens = batch_.by_tokens ? 100 + std::int64_t(random_() % 1800) : typical_tokens;
    work_ += static_cast<double>(tokens) / typical_tokens;
    ask(tokens, 0);
  }

  void ask(std::int64_t tokens, int refusals) {
    const auto call = [this, refusals](const Ticket& ticket) { send(ticket, refusals); };
    if (const auto ticket = queue_.try_turn(rate_, tokens, now_)) {
      call(*ticket);
      return;
    }
    queue_.join({.tokens = tokens, .is_retry = refusals > 0, .on_turn = call});
    serve();
  }

  void serve() {
    for (const auto& turn : queue_.take_due(rate_, now_)) turn.on_turn(turn.ticket);
    if (const auto alarm = queue_.claim_alarm(rate_, now_)) at(*alarm - now_ + 200us, [this] { serve(); });
  }

  void send(const Ticket& ticket, int refusals) {
    ++calls;
    if (admits(static_cast<double>(ticket.tokens) / typical_tokens)) {
      at(100ms + random_() % 300 * 1ms, [this] {
        finished_ = now_;
        next_request();
      });
      return;
    }
    at(batch_.refusal_takes, [this, ticket, refusals] {
      RateLimitSignal signal{.about_tokens = batch_.by_tokens};
      if (batch_.tells_retry_after)
        signal.retry_after = std::chrono::ceil<std::chrono::seconds>(until_open());
      rate_.on_refused(ticket, signal, refusals > 0, now_);
      serve();
      const Duration backoff = (125ms + random_() % 125 * 1ms) * (1 << std::min(refusals, 5));
      at(std::max(backoff, signal.retry_after.value_or(0s)), [=, this] { ask(ticket.tokens, refusals + 1); });
    });
  }

  Duration until_open() const {
    if (batch_.limiter != Limiter::fixed_window) return 1s;
    return batch_.window - (now_ - start_ + phase_) % batch_.window;
  }

  bool admits(double cost) {
    const double per_second = now_ - start_ < 5s ? batch_.per_second : batch_.later_per_second;
    const double allowance = per_second * std::chrono::duration<double>(batch_.window).count();
    if (batch_.limiter == Limiter::random_third) return random_() % 3 != 0;
    if (batch_.limiter == Limiter::bucket) {
      used_ = std::max(0.0, used_ - per_second * std::chrono::duration<double>(now_ - last_call_).count());
    } else if (batch_.limiter == Limiter::sliding_window) {
      for (; !admitted_.empty() && admitted_.front().first <= now_ - batch_.window; admitted_.pop_front())
        used_ -= admitted_.front().second;
    } else if ((now_ - start_ + phase_) / batch_.window != (last_call_ - start_ + phase_) / batch_.window) {
      used_ = 0;
    }
    last_call_ = now_;
    if (used_ + cost > allowance + 1e-6) return false;
    used_ += cost;
    admitted_.emplace_back(now_, cost);
    return true;
  }

  Batch batch_;
  std::mt19937 random_;
  Duration phase_;  // of the provider's window
  const Time start_ = Time() + 1h;
  Time now_ = start_;
  Time finished_;
  std::multimap<Time, std::function<void()>> events_;
  RateController rate_;
  TurnQueue queue_;
  int begun_ = 0;
  double work_ = 0;
  double used_ = 0;
  Time last_call_ = start_;
  std::deque<std::pair<Time, double>> admitted_;
};

void expect_within(const Batch& batch, double most_calls_each, double most_times_ideal) {
  for (unsigned seed = 0; seed < 5; ++seed) {
    const BatchRun run(batch, seed);
    SCOPED_TRACE(testing::Message() << "limiter " << static_cast<int>(batch.limiter) << ", "
                                    << batch.per_second << " then " << batch.later_per_second
                                    << ", retry-after " << batch.tells_retry_after << ", tokens "
                                    << batch.by_tokens << ", seed " << seed);
    EXPECT_LE(run.calls, batch.requests * most_calls_each);
    EXPECT_LE(run.seconds(), run.ideal_seconds() * most_times_ideal);
  }
}

constexpr std::array quotas{Limiter::fixed_window, Limiter::sliding_window, Limiter::bucket};

TEST(Pacing, RidesOutAQuotaThatStaysHalvesOrDoubles) {
  for (const Limiter limiter : quotas) {
    for (const double later : {40, 20, 80}) {
      for (const int variant : {0, 1, 2, 3, 4}) {
        expect_within({.limiter = limiter,
                       .later_per_second = later,
                       .tells_retry_after = variant % 2 == 1,
                       .by_tokens = variant / 2 == 1,
                       .refusal_takes = variant == 4 ? 120ms : 3ms},
                      800.0 / 600, 1.4);
      }
    }
  }
}

TEST(Pacing, RidesOutAQuotaByTheMinute) {
  for (const Limiter limiter : quotas) {
    for (const bool told : {false, true}) {
      expect_within(
          {.limiter = limiter, .per_second = 10, .window = 60s, .tells_retry_after = told, .requests = 3000},
          1.2, 1.2);
      expect_within({.limiter = limiter,
                     .per_second = 0.25,
                     .window = 60s,
                     .tells_retry_after = told,
                     .requests = 100,
                     .callers = 10},
                    4, 1.4);
    }
  }
}

TEST(Pacing, DoesNotCrawlWhereAShareOfCallsIsRefusedAtAnyRate) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    const BatchRun run({.limiter = Limiter::random_third, .requests = 3000}, seed);
    // These callers would need about 12 s without pacing, and a rate that kept falling would need hours.
    EXPECT_LE(run.last_begun, 24s) << seed;
  }
}

TEST(Pacing, LeavesOneRequestsRefusalsToThatRequest) {
  RateController rate;
  Time now = Time() + 1h;
  for (int refusals = 0; refusals < 20; ++refusals, now += 300ms) {
    ASSERT_LE(rate.next_turn(now), now);
    rate.on_refused(rate.take_turn(1, now), {.retry_after = 30s}, refusals > 0, now);
  }
  EXPECT_FALSE(rate.requests_per_second(now));
}

TEST(Pacing, ExpectsNoTurnSoonOnceRefusalsHaveOutlastedAMinutesQuota) {
  RateController rate;
  const Time start = Time() + 1h;
  for (Time now = start; now < start + 80s; now = std::max(now + 10ms, rate.next_turn(now))) {
    rate.on_refused(rate.take_turn(1, now), {}, false, now);
    if (now < start + 60s) {
      EXPECT_LT(rate.least_wait(0, 0, now), 1min);
    }
  }
  EXPECT_GT(rate.least_wait(0, 0, start + 80s), 2min);
}

TEST(TurnQueue, LetsClientsTakeTurns) {
  StatedLimits limits;
  limits.set({.requests_per_minute = 60});
  TurnQueue queue;
  Time now = Time() + 1h;
  ASSERT_TRUE(queue.try_turn(limits, 0, now));
  std::string order;
  const auto waiter = [&](char client) {
    return TurnQueue::Waiter{.client = std::size_t(client),
                             .on_turn = [&order, client](Ticket) { order += client; }};
  };
  for (const char client : std::string("aaaaab")) queue.join(waiter(client));
  queue.leave(queue.join(waiter('c')));
  EXPECT_GT(queue.least_wait(limits, waiter('a'), now), 6s);
  EXPECT_LT(queue.least_wait(limits, waiter('d'), now), 3s);
  while (const auto alarm = queue.claim_alarm(limits, now)) {
    now = *alarm;
    for (const auto& turn : queue.take_due(limits, now)) turn.on_turn(turn.ticket);
  }
  EXPECT_EQ(order, "abaaaa");
}

}  // namespace
}  // namespace backstop::state
