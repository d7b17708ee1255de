#include "backstop/state/stated_limits.hpp"

#include <algorithm>

namespace backstop::state {
namespace {

// How long an allowance takes to pay for `amount`, which may be negative. A provider's count of tokens can be
// anything, and must not close the provider for days.
Duration time_to_pay(std::int64_t amount, std::optional<std::int64_t> per_minute) {
  if (!per_minute) return {};
  const double seconds = 60.0 * static_cast<double>(amount) / static_cast<double>(*per_minute);
  return from_seconds(std::clamp(seconds, -3600.0, 3600.0));
}

// One call holds up the others for a minute at most: by then the provider has taken or refused it.
std::int64_t countable(std::int64_t tokens, const config::RateLimits& limits) {
  return std::min(tokens, limits.tokens_per_minute.value_or(tokens));
}

}  // namespace

Time StatedLimits::next_turn(Time /*now*/) {
  if (limits_.concurrent && in_flight_ >= *limits_.concurrent) return Time::max();
  return std::max(requests_paid_until_, tokens_paid_until_);
}

Ticket StatedLimits::take_turn(std::int64_t tokens, Time now) {
  tokens = countable(tokens, limits_);
  requests_paid_until_ =
      std::max(requests_paid_until_, now - pacing_slack) + time_to_pay(1, limits_.requests_per_minute);
  tokens_paid_until_ =
      std::max(tokens_paid_until_, now - pacing_slack) + time_to_pay(tokens, limits_.tokens_per_minute);
  ++in_flight_;
  return {.issued = now, .tokens = tokens};
}

Duration StatedLimits::least_wait(std::size_t requests_ahead, std::int64_t tokens_ahead, Time now) const {
  const auto requests = static_cast<std::int64_t>(requests_ahead);
  return std::max(std::max(requests_paid_until_, now) + time_to_pay(requests, limits_.requests_per_minute),
                  std::max(tokens_paid_until_, now) + time_to_pay(tokens_ahead, limits_.tokens_per_minute)) -
         now;
}

void StatedLimits::release(const Ticket& ticket, std::int64_t tokens_used) {
  --in_flight_;
  tokens_paid_until_ +=
      time_to_pay(countable(tokens_used, limits_) - ticket.tokens, limits_.tokens_per_minute);
}

}  // namespace backstop::state
