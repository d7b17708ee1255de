#include "backstop/state/stated_limits.hpp"

#include <algorithm>
#include <utility>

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

Duration StatedLimits::at_own_pace(Duration whole) const {
  return std::chrono::duration_cast<Duration>(whole / share().pace);
}

Time StatedLimits::next_turn(Time now) {
  const bool is_full = limits_.concurrent && in_flight_ >= (share_ ? share_->calls : *limits_.concurrent);
  const Time next = is_full ? Time::max() : std::max(requests_paid_until_, tokens_paid_until_);
  // A share can grow at any time.
  return share_ ? std::min(next, now + std::chrono::milliseconds(10)) : next;
}

Ticket StatedLimits::take_turn(std::int64_t tokens, Time now) {
  tokens = countable(tokens, limits_);
  const Duration for_request = time_to_pay(1, limits_.requests_per_minute);
  const Duration for_tokens = time_to_pay(tokens, limits_.tokens_per_minute);
  requests_paid_until_ = std::max(requests_paid_until_, now - pacing_slack) + at_own_pace(for_request);
  tokens_paid_until_ = std::max(tokens_paid_until_, now - pacing_slack) + at_own_pace(for_tokens);
  ++in_flight_;
  ++load_.calls;
  load_.seconds_per_call = std::chrono::duration<double>(std::max(for_request, for_tokens)).count();
  load_.seconds_used += load_.seconds_per_call;
  return {.issued = now, .tokens = tokens};
}

// At best, this replica gets the whole allowance.
Duration StatedLimits::least_wait(std::size_t requests_ahead, std::int64_t tokens_ahead, Time now) const {
  const auto owed = [&](Time paid_until) {
    return std::chrono::duration_cast<Duration>((std::max(paid_until, now) - now) * share().pace);
  };
  const auto requests = static_cast<std::int64_t>(requests_ahead);
  return std::max(owed(requests_paid_until_) + time_to_pay(requests, limits_.requests_per_minute),
                  owed(tokens_paid_until_) + time_to_pay(tokens_ahead, limits_.tokens_per_minute));
}

void StatedLimits::release(const Ticket& ticket, std::int64_t tokens_used) {
  --in_flight_;
  tokens_paid_until_ +=
      at_own_pace(time_to_pay(countable(tokens_used, limits_) - ticket.tokens, limits_.tokens_per_minute));
}

void StatedLimits::set_share(std::optional<Share> share, Time now) {
  // What is still owed is paid at the new pace.
  const double slowdown = this->share().pace / share.value_or(Share()).pace;
  for (Time* paid_until : {&requests_paid_until_, &tokens_paid_until_}) {
    if (*paid_until > now)
      *paid_until = now + std::chrono::duration_cast<Duration>((*paid_until - now) * slowdown);
  }
  share_ = share;
}

StatedLimits::Load StatedLimits::take_load() {
  load_.in_flight = in_flight_;
  return std::exchange(load_, {.seconds_per_call = load_.seconds_per_call});
}

}  // namespace backstop::state
