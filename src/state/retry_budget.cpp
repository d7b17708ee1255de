#include "backstop/state/retry_budget.hpp"

#include <algorithm>

namespace backstop::state {
namespace {

// What a quiet proxy may always spend. It is a floor, not a bonus, so it adds nothing under load.
constexpr double retries_always_allowed = 30;

std::int64_t second_of(Time time) { return time.time_since_epoch() / std::chrono::seconds(1); }

}  // namespace

RetryBudget::Second& RetryBudget::second_at(Time now) {
  const std::int64_t number = second_of(now);
  Second& second = window_.at(static_cast<std::size_t>(number) % window_.size());
  if (second.number != number) second = {.number = number};
  return second;
}

bool RetryBudget::allows_retry(Time now, double share) const {
  int first_attempts = 0;
  int retries = 0;
  for (const Second& second : window_) {
    if (second_of(now) - second.number >= std::ssize(window_)) continue;
    first_attempts += second.first_attempts;
    retries += second.retries;
  }
  return retries + 1 <= std::max(retries_always_allowed, share * first_attempts);
}

}  // namespace backstop::state
