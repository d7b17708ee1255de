#include "backstop/state/retry_budget.hpp"

#include <algorithm>

namespace backstop::state {
namespace {

// What a quiet proxy may always spend. It is a floor, not a bonus, so it adds nothing under load.
constexpr double retries_always_allowed = 30;

std::int64_t second_of(Time time) { return time.time_since_epoch() / std::chrono::seconds(1); }

}  // namespace

RetryBudget::Calls& RetryBudget::calls_at(Time now) {
  const std::int64_t number = second_of(now);
  Second& second = window_.at(static_cast<std::size_t>(number) % window_.size());
  if (second.number != number) second = {.number = number};
  return second.calls;
}

RetryBudget::Calls RetryBudget::in_window(Time now) const {
  Calls sum;
  for (const Second& second : window_) {
    if (second_of(now) - second.number >= std::ssize(window_)) continue;
    sum.first_attempts += second.calls.first_attempts;
    sum.retries += second.calls.retries;
  }
  return sum;
}

void RetryBudget::count_first_attempt(Time now) {
  ++calls_at(now).first_attempts;
  ++spell_.first_attempts;
}

void RetryBudget::count_retry(Time now) {
  if (const Calls recent = in_window(now); recent.retries == 0) spell_ = recent;
  ++calls_at(now).retries;
  ++spell_.retries;
}

bool RetryBudget::allows_retry(Time now, double share) const {
  const auto earned = [&](const Calls& calls) { return share * static_cast<double>(calls.first_attempts); };
  const auto wanted = [](const Calls& calls) { return static_cast<double>(calls.retries + 1); };
  const Calls recent = in_window(now);
  if (earned(recent) <= retries_always_allowed) return wanted(recent) <= retries_always_allowed;
  // By the window alone, the burst that began an outage would be granted again every ten seconds.
  return wanted(recent) <= earned(recent) && (recent.retries == 0 || wanted(spell_) <= earned(spell_));
}

}  // namespace backstop::state
