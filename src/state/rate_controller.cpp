#include "backstop/state/rate_controller.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace backstop::state {
namespace {

using namespace std::chrono_literals;

constexpr Duration shortest_period = 1s;
constexpr Duration pacing_lasts = 60s;  // after the last refusal
constexpr Duration tolerance_lasts = 30s;
constexpr double notable_share = 0.16;  // of calls refused
constexpr double most_tolerated_share = 0.6;
constexpr double headroom = 1.08;       // over what was accepted, so that the allowance is used up
constexpr int refusals_that_close = 6;  // in a row

double seconds_in(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace

bool RateController::paced(Time now) const {
  return (rate_ || closed_) && now - last_refusal_ < pacing_lasts;
}

Duration RateController::period_length() const {
  constexpr double fewest_calls = 4;
  return std::max(shortest_period, from_seconds(rate_ ? fewest_calls / *rate_ : 0));
}

double RateController::tolerated_share(Time now) const {
  return now < tolerated_until_ ? most_tolerated_share : 0;
}

double RateController::weight_of(std::int64_t tokens) const {
  return typical_tokens_ ? std::clamp(static_cast<double>(tokens) / *typical_tokens_, 0.05, 20.0) : 1;
}

Time RateController::next_turn(Time now) {
  if ((rate_ || closed_) && !paced(now)) {
    const std::uint64_t ticket = next_ticket_;
    *this = {};
    next_ticket_ = first_current_ticket_ = ticket;
  }
  if (closed_ && closed_->probe && now >= closed_->next_probe) reopen(now);
  if (!closed_ && now - period_.start >= period_length()) end_period(now);
  if (closed_) return closed_->next_probe;
  return rate_ ? paid_until_ : Time();
}

Ticket RateController::take_turn(std::int64_t tokens, Time now) {
  const double weight = weight_of(tokens);
  if (period_.sent == 0 && !rate_) period_.start = now;
  period_.sent += weight;
  period_.tokens += static_cast<double>(tokens);
  refused_tickets_ <<= 1U;
  if (closed_) {
    closed_->probe = next_ticket_;
    closed_->next_probe = now + std::max<Duration>(refusal_latency_ * 2, 50ms);
  } else if (rate_) {
    paid_until_ = std::max(paid_until_, now - pacing_slack) + from_seconds(weight / *rate_);
  }
  return {.number = next_ticket_++, .issued = now, .tokens = tokens};
}

Duration RateController::least_wait(std::size_t requests_ahead, std::int64_t /*tokens_ahead*/,
                                    Time now) const {
  if (closed_) {
    // What has outlasted a quota by the minute is an outage, and not worth waiting for.
    const Duration lasted = now - closed_->since;
    return std::max(closed_->told_until - now, lasted < 75s ? lasted / 2 : lasted * 2);
  }
  if (!rate_) return {};
  // The rate may still be on its way up.
  const double hope = clean_periods_ > 1 ? 8 : 1.5;
  return from_seconds(static_cast<double>(requests_ahead) / (*rate_ * hope));
}

void RateController::end_period(Time now) {
  const double span = seconds_in(now - period_.start);
  const double share = period_.refused / std::max(period_.sent, period_.refused + 1e-9);
  const double tolerated = tolerated_share(now);
  // A stray refusal is left to the request that met it.
  const bool pressed =
      rate_ ? share > tolerated : period_.refused >= 4 && share > std::max(tolerated, notable_share);
  if (!pressed && tolerated > 0 && share > notable_share) tolerated_until_ = now + tolerance_lasts;
  if (pressed && period_.accepted() <= 0) {
    close(now);
    return;
  }
  if (pressed) {
    slow_down(period_.accepted() / span, share, now);
  } else if (rate_ && period_.sent == 0) {
    if (!period_.had_demand) period_.start = now;
    return;
  } else if (rate_ && period_.had_demand) {
    speed_up();
  }
  // A period that ended long ago says nothing of what the target takes now.
  previous_ = rate_ || now - period_.start < shortest_period * 2 ? period_ : Period{.start = now};
  period_ = {.start = now};
}

void RateController::slow_down(double accepted_per_second, double refused_share, Time now) {
  // Under a quota, sending what was accepted ends nearly all refusals. If that fails again and again, the
  // rate is not their cause, and pacing would only bring the traffic to a crawl.
  constexpr int most_futile_cuts = 4;
  const bool futile =
      refused_share > notable_share && refused_share < most_tolerated_share && accepted_per_second > 4;
  futile_cuts_ = futile ? futile_cuts_ + 1 : std::max(futile_cuts_ - 1, 0);
  clean_periods_ = 0;
  if (futile_cuts_ >= most_futile_cuts) {
    futile_cuts_ = 0;
    tolerated_until_ = now + tolerance_lasts;
    rate_.reset();
    return;
  }
  rate_ = std::max(accepted_per_second * headroom, rate_.value_or(0) / 4);
  if (stated_rate_) rate_ = std::min(*rate_, *std::exchange(stated_rate_, std::nullopt));
  tolerated_until_ = {};
}

void RateController::speed_up() {
  constexpr double first_step = 0.12;
  *rate_ *= std::min(1 + std::ldexp(first_step, std::min(clean_periods_++, 4)), 2.0);
  stated_rate_.reset();
  futile_cuts_ = std::max(futile_cuts_ - 1, 0);
}

void RateController::on_refused(const Ticket& ticket, const RateLimitSignal& signal, bool again, Time now) {
  if (again && !paced(now)) {
    period_.sent = std::max(period_.sent - weight_of(ticket.tokens), 0.0);
    return;
  }
  if (signal.about_tokens && !typical_tokens_ && period_.sent > 0)
    typical_tokens_ = std::max(period_.tokens / period_.sent, 1.0);
  if (signal.requests_per_second && !typical_tokens_) stated_rate_ = signal.requests_per_second;
  last_refusal_ = now;
  refusal_latency_ = std::min<Duration>(std::max(now - ticket.issued, refusal_latency_ * 7 / 8), 2s);
  // A late refusal of a call that was sent too fast says nothing against the rate that has been set since.
  const bool is_current = ticket.number >= first_current_ticket_;
  (is_current || ticket.issued >= period_.start ? period_ : previous_).refused += weight_of(ticket.tokens);

  if (!closed_ && is_current && ends_run_of_refusals(ticket, now)) close(now);
  if (!closed_ || (closed_->probe && closed_->probe != ticket.number)) return;
  closed_->probe.reset();
  // Retry-After is rounded up to seconds, so its last second may already be open.
  if (signal.retry_after) closed_->told_until = now + *signal.retry_after - 1s;
  // It may also be about that one request, so another is tried in between.
  const Time told = std::min(closed_->told_until, now + std::max<Duration>(now - closed_->since, 5s));
  closed_->next_probe = std::max(now + probe_interval(now), told);
}

bool RateController::ends_run_of_refusals(const Ticket& ticket, Time now) {
  const std::uint64_t age = next_ticket_ - 1 - ticket.number;
  if (age >= 64) return false;
  refused_tickets_ |= std::uint64_t{1} << age;
  const int older = std::countr_one(refused_tickets_ >> age);
  const int newer = std::countl_one(refused_tickets_ << (63 - age));
  return older + newer - 1 >= refusals_that_close * (tolerated_share(now) > 0 ? 3 : 1);
}

Duration RateController::probe_interval(Time now) const {
  const Duration shortest = std::max<Duration>(50ms, from_seconds(rate_ ? 0.5 / *rate_ : 0));
  return std::min<Duration>(std::max((now - closed_->since) / 3, shortest), 10s);
}

void RateController::close(Time now) {
  closed_ = Closed{.since = now};
  closed_->next_probe = now + probe_interval(now);
}

// What was accepted before the target closed, spread over that time too, is what it takes in the long run.
void RateController::reopen(Time now) {
  const Time start = previous_.sent > 0 ? previous_.start : period_.start;
  const double estimate =
      (previous_.accepted() + period_.accepted()) / seconds_in(std::max(now - start, shortest_period));
  // A spell of refusals need not be a quota at all, so the rate comes down by steps and goes back up fast.
  constexpr double first_guess = 40;
  const double least = rate_.value_or(first_guess) / 4;
  const bool closed_again_at_once = rate_ && closed_->since - last_reopening_ < shortest_period / 2;
  const double most = closed_again_at_once ? *rate_ * 0.7 : estimate * headroom;
  clean_periods_ = !rate_ && estimate < least ? 3 : 0;
  rate_ = std::max(std::min(estimate * headroom, most), least);
  if (stated_rate_) rate_ = std::min(*rate_, *std::exchange(stated_rate_, std::nullopt));

  closed_.reset();
  last_reopening_ = now;
  paid_until_ = now + from_seconds(1 / *rate_);  // for the probe
  first_current_ticket_ = next_ticket_;
  refused_tickets_ = 0;
  previous_ = period_;
  period_ = {.start = now};
}

std::optional<double> RateController::requests_per_second(Time now) const {
  if (!paced(now)) return std::nullopt;
  return closed_ ? 0 : rate_;
}

std::optional<double> RateController::tokens_per_second(Time now) const {
  const auto calls = requests_per_second(now);
  return calls && typical_tokens_ ? std::optional(*calls * *typical_tokens_) : std::nullopt;
}

}  // namespace backstop::state
