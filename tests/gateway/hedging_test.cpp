// The request machine and the learned thresholds together, on a simulated clock.
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <random>

#include "backstop/policy/request_machine.hpp"
#include "backstop/state/silence_model.hpp"
#include "backstop/state/throttle.hpp"
#include "policy/fake_conditions.hpp"

namespace backstop::gateway {
namespace {

using namespace std::chrono_literals;
constexpr Duration never = 24h;

// Requests, one after another, to a model and a fallback that answers in a second.
class Traffic : private policy::FakeConditions {
 public:
  struct Result {
    std::size_t target = 0;
    int calls = 0;
    Duration took{};
    std::optional<Duration> fallback_after;
  };

  Traffic(std::size_t targets, std::optional<Duration> cold)
      : policies_(targets), silences_(targets, state::Silences(cold)) {}

  Result send(const std::function<Duration()>& latency) {
    const Time start = now_;
    policy::RequestMachine machine(policies_, {.start = start}, *this);
    std::map<policy::AttemptId, Call> calls;
    Result result;
    Duration given_up_after{};
    for (machine.start(now_);; advance(machine, calls)) {
      while (const auto action = machine.next_action()) {
        using Kind = policy::Action::Kind;
        const std::size_t target = machine.spec(action->attempt).target;
        if (action->kind == Kind::ask_turn) {
          machine.on_turn(action->attempt, now_);
        } else if (action->kind == Kind::start) {
          calls[action->attempt] = {now_, now_ + (target == 0 ? latency() : 1s)};
          ++result.calls;
          if (target > 0 && !result.fallback_after) result.fallback_after = now_ - start;
        } else if (action->kind == Kind::cancel) {
          if (target == 0) given_up_after = std::max(given_up_after, now_ - calls[action->attempt].start);
        } else {
          EXPECT_EQ(action->kind, Kind::deliver);
          silences_[target].record(now_ - calls[action->attempt].start);
          if (target > 0) silences_[0].record_diverted(given_up_after);
          result.target = target;
          result.took = now_ - start;
          return result;
        }
      }
    }
  }

 private:
  struct Call {
    Time start;
    Time end;
  };

  void advance(policy::RequestMachine& machine, const std::map<policy::AttemptId, Call>& calls) {
    const auto first = std::ranges::min_element(calls, {}, [](const auto& call) { return call.second.end; });
    now_ = std::min(first->second.end, machine.next_wake());
    if (now_ == first->second.end) {
      machine.on_success(first->first);
    } else {
      machine.on_timer(now_);
    }
  }

  std::optional<Duration> hedge_delay(std::size_t target, policy::Silence /*silence*/) override {
    return silences_[target].threshold();
  }
  Duration patience_before_diverting(std::size_t target, policy::Silence /*silence*/, Time now) override {
    return silences_[target].patience_before_diverting(now);
  }

  std::vector<config::Policy> policies_;
  std::vector<state::Silences> silences_;
  Time now_ = Time() + 1h;
};

class Hedging : public testing::Test {
 protected:
  double uniform() { return std::uniform_real_distribution(1e-9, 1.0)(random); }
  Duration quick() { return 100ms + random() % 300 * 1ms; }
  void warm_up(int requests) {
    for (int i = 0; i < requests; ++i) traffic.send([this] { return quick(); });
  }
  // Of so many requests, those that the fallback answered.
  int diverted(int requests, const std::function<Duration()>& latency) {
    int count = 0;
    for (int i = 0; i < requests; ++i) count += traffic.send(latency).target > 0 ? 1 : 0;
    return count;
  }

  std::mt19937 random{12};
  Traffic traffic{2, state::cold_hedge_delay(true)};
};

TEST_F(Hedging, AddsAtMostOnePercentOverADayOfHeavyTails) {
  const std::map<std::string, std::function<double()>> tails{
      {"log-normal", [this] { return std::lognormal_distribution(0.7, 1.0)(random); }},
      {"wide log-normal", [this] { return std::lognormal_distribution(0.0, 1.5)(random); }},
      {"Pareto 1.5", [this] { return std::pow(uniform(), -1 / 1.5); }},
      {"Pareto 1.1", [this] { return 0.5 * std::pow(uniform(), -1 / 1.1); }}};
  for (const auto& [name, seconds] : tails) {
    Traffic day(2, state::cold_hedge_delay(true));
    int requests = 0;
    int calls = 0;
    for (Duration passed{}; passed < 24h; ++requests) {
      const auto result =
          day.send([&draw = seconds] { return state::from_seconds(std::min(draw(), 500.0)); });
      calls += result.calls;
      passed += result.took;
    }
    RecordProperty(name, std::to_string(100.0 * (calls - requests) / requests) + "% more calls");
    EXPECT_LE(calls, requests * 1.01) << name;
  }
}

TEST_F(Hedging, KeepsHangsCheapWithOneTarget) {
  Traffic alone(1, state::cold_hedge_delay(false));
  for (int i = 0; i < 20; ++i) alone.send([this] { return quick(); });
  int hangs = 0;
  int calls = 0;
  int slow = 0;
  constexpr int requests = 10'000;
  for (int i = 0; i < requests; ++i) {
    const auto result = alone.send([&] { return uniform() < 0.08 ? (++hangs, never) : quick(); });
    calls += result.calls;
    slow += result.took >= 6s ? 1 : 0;
  }
  EXPECT_EQ(calls, requests + hangs);
  EXPECT_LT(slow, requests / 500);
  EXPECT_EQ(alone.send([] { return 7s; }).took, 7s);
}

TEST_F(Hedging, LearnsAModelThatSlowsTenfold) {
  const auto usual = [this] { return 2s + quick() * 5; };
  ASSERT_EQ(diverted(500, usual), 0);
  EXPECT_LE(diverted(10, [&] { return usual() * 10; }), 3);
  int calls = 0;
  for (int i = 0; i < 500; ++i) calls += traffic.send([&] { return usual() * 10; }).calls;
  EXPECT_EQ(calls, 500);
}

TEST_F(Hedging, LearnsAModelThatThinksInSilence) {
  const auto thinking = [] { return 200s; };
  EXPECT_EQ(diverted(100, thinking), 1);

  traffic = Traffic(2, state::cold_hedge_delay(true));
  warm_up(500);
  EXPECT_LE(diverted(40, thinking), 30);
  EXPECT_EQ(diverted(500, thinking), 0);
}

TEST_F(Hedging, LearnsAFewSlowPromptsAmongManyQuickOnes) {
  int late_diversions = 0;
  for (int round = 0; round < 100; ++round) {
    warm_up(30);
    const int count = diverted(1, [] { return 20s; });
    if (round >= 20) late_diversions += count;
  }
  EXPECT_EQ(late_diversions, 0);
}

TEST_F(Hedging, ReachesTheFallbackInTimeWithNoHistory) {
  for (const auto& [streamed, bound] : {std::pair(true, 100s), std::pair(false, 240s)}) {
    Traffic cold(2, state::cold_hedge_delay(streamed));
    EXPECT_LT(cold.send([] { return never; }).fallback_after.value_or(never), bound);
  }
}

TEST_F(Hedging, LeavesARequestForLongThoughtAlone) {
  Traffic cold(2, std::nullopt);
  EXPECT_EQ(cold.send([] { return 9min; }).calls, 1);
}

}  // namespace
}  // namespace backstop::gateway
