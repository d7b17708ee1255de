#pragma once

#include "backstop/state/failed_requests.hpp"
#include "gateway/request/payload.hpp"

namespace backstop::gateway {

// Keeps a client's own retries of a request from spending its whole chain again.
class Repeats {
 public:
  Repeats(const Request& request, Payload& payload) : request_(request), payload_(payload) {}

  // Nothing unless the same caller's same request has just failed for good.
  const std::optional<state::FailedRequests::Repeat>& look_up();

  void note_success();
  // Gives the header lines that go with the error, if any.
  std::string note_failure(const dialect::ErrorReply& error, bool spent_chain, bool head_has_left);
  static std::string wait_header();

 private:
  state::FailedRequests& memory() const { return *request_.setup().failed_requests; }
  state::FailedRequests::Key key();

  const Request& request_;
  Payload& payload_;
  std::optional<state::FailedRequests::Key> key_;
  std::optional<state::FailedRequests::Repeat> repeat_;
};

}  // namespace backstop::gateway
