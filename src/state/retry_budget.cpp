#include "backstop/state/retry_budget.hpp"

#include <algorithm>

namespace backstop::state {
namespace {

// What a quiet proxy may always spend. It is a floor, not a bonus, so it adds nothing under load.
constexpr double retries_always_allowed = 30;

// Of recent retries. Until some have ended, nothing speaks for them or against them.
constexpr double unknown_success_rate = 0.5;
constexpr double nearly_all = 0.9;
constexpr double hardly_any = 0.2;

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
    sum.failed_retries += second.calls.failed_retries;
  }
  return sum;
}

void RetryBudget::count_first_attempt(Time now) {
  ++calls_at(now).first_attempts;
  ++spell_.first_attempts;
}

bool RetryBudget::try_spend(Time now, double share) {
  // Retries that hang report nothing, so only fresh successes show that there is nothing to guard.
  const bool all_succeed = success_rate(now) >= nearly_all && now - last_result_ < std::chrono::seconds(1);
  if (!all_succeed && !has_room(now, share)) return false;
  if (const Calls recent = in_window(now); recent.retries == 0) spell_ = recent;
  ++calls_at(now).retries;
  ++spell_.retries;
  return true;
}

void RetryBudget::refund(Time spent) {
  Second& second = window_.at(static_cast<std::size_t>(second_of(spent)) % window_.size());
  if (second.number == second_of(spent) && second.calls.retries > 0) --second.calls.retries;
  if (spell_.retries > 0) --spell_.retries;
}

double RetryBudget::success_rate(Time now) const {
  return now - last_result_ < std::chrono::seconds(window_.size()) ? success_rate_ : unknown_success_rate;
}

void RetryBudget::note_result(bool retry_worked, Time now) {
  constexpr double weight = 0.125;
  success_rate_ = success_rate(now) * (1 - weight) + (retry_worked ? weight : 0);
  last_result_ = now;
  if (!retry_worked) ++calls_at(now).failed_retries;
}

bool RetryBudget::is_worth_waiting_for(Time now) const {
  // A failure comes at once and an answer takes its time, so retries that are still out are a good sign.
  const Calls recent = in_window(now);
  const bool many_are_out = recent.failed_retries * 3 < recent.retries * 2;
  return many_are_out || success_rate(now) >= hardly_any;
}

bool RetryBudget::has_room(Time now, double share) const {
  const auto earned = [&](const Calls& calls) { return share * static_cast<double>(calls.first_attempts); };
  const auto wanted = [](const Calls& calls) { return static_cast<double>(calls.retries + 1); };
  const Calls recent = in_window(now);
  if (earned(recent) <= retries_always_allowed) return wanted(recent) <= retries_always_allowed;
  // By the window alone, the burst that began an outage would be granted again every ten seconds.
  return wanted(recent) <= earned(recent) && (recent.retries == 0 || wanted(spell_) <= earned(spell_));
}

}  // namespace backstop::state
