#include "gateway/request/repeats.hpp"

#include <fmt/format.h>

#include <boost/container_hash/hash.hpp>

namespace backstop::gateway {

state::FailedRequests::Key Repeats::key() {
  if (key_) return *key_;
  const std::hash<std::string_view> hash;
  std::size_t sum = payload_.hash();
  boost::hash_combine(sum, request_.caller_hash());
  boost::hash_combine(sum, hash(request_.head->target));
  // With another timeout or route, the same body may well succeed.
  boost::hash_combine(sum, request_.overrides.hash());
  return key_.emplace(state::FailedRequests::Key{.size = payload_.text().size(), .hash = sum});
}

const std::optional<state::FailedRequests::Repeat>& Repeats::look_up() {
  if (memory().may_hold(payload_.text().size(), request_.start))
    repeat_ = memory().find(key(), request_.start);
  return repeat_;
}

void Repeats::note_success() {
  if (memory().may_hold(payload_.text().size(), request_.start)) memory().succeeded(key());
}

std::string Repeats::note_failure(const dialect::ErrorReply& error, bool spent_chain, bool head_has_left) {
  if (repeat_) {
    memory().repeat_failed(key(), Clock::now());
    return {};
  }
  if (!spent_chain) return {};
  // The Vercel AI SDK sends a request twice more after any 5xx, whatever x-should-retry says, but it waits as
  // long as it is told.
  const bool retries_when_told = request_.from_vercel_sdk && error.status >= 500 && !head_has_left;
  memory().add(key(), retries_when_told ? std::optional(error) : std::nullopt, Clock::now());
  return retries_when_told ? wait_header() : "";
}

std::string Repeats::wait_header() {
  return fmt::format("retry-after-ms: {}\r\n", state::FailedRequests::told_wait.count());
}

}  // namespace backstop::gateway
