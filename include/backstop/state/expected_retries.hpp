#pragma once

#include <deque>
#include <optional>

#include "backstop/core/time.hpp"
#include "backstop/dialect/dialect.hpp"

namespace backstop::state {

// The Vercel AI SDK sends a request twice more after any 5xx, whatever x-should-retry says, and each would
// run the whole chain again. It does wait as long as it is told, so its retries are known by when they come.
class ExpectedRetries {
 public:
  static constexpr auto wait = std::chrono::milliseconds(200);  // what the SDK is told

  bool any(Time now) const { return !expected_.empty() && now < expected_.back().since + given_up_after; }
  // `request` is a hash of who asks, and for what.
  void expect(std::size_t request, dialect::ErrorReply error, Time now);
  // The error that it has had already, if this is such a retry.
  std::optional<dialect::ErrorReply> take(std::size_t request, Time now);

 private:
  static constexpr auto given_up_after = std::chrono::milliseconds(700);

  struct Expected {
    std::size_t request;
    dialect::ErrorReply error;
    Time since;
    int retries;
  };
  void add(Expected expected);

  std::deque<Expected> expected_;  // oldest first
};

}  // namespace backstop::state
