#include "backstop/state/expected_retries.hpp"

#include <algorithm>

namespace backstop::state {

void ExpectedRetries::expect(std::size_t request, dialect::ErrorReply error, Time now) {
  constexpr int retries_by_default = 2;  // more than that, the caller has asked for
  add({request, std::move(error), now, retries_by_default});
}

std::optional<dialect::ErrorReply> ExpectedRetries::take(std::size_t request, Time now) {
  constexpr auto earliest = wait - std::chrono::milliseconds(10);  // JavaScript's timers can be early
  const auto found = std::ranges::find_if(expected_, [&](const Expected& expected) {
    return expected.request == request && now >= expected.since + earliest &&
           now < expected.since + given_up_after;
  });
  if (found == expected_.end()) return std::nullopt;
  Expected taken = std::move(*found);
  expected_.erase(found);
  if (taken.retries > 1) add({request, taken.error, now, taken.retries - 1});
  return std::move(taken.error);
}

void ExpectedRetries::add(Expected expected) {
  constexpr std::size_t most = 1024;
  while (!expected_.empty() &&
         (expected_.size() >= most || expected_.front().since + given_up_after <= expected.since))
    expected_.pop_front();
  expected_.push_back(std::move(expected));
}

}  // namespace backstop::state
