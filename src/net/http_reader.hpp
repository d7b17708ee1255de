#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/net/server.hpp"

namespace backstop::net {

// Reads HTTP/1 messages from bytes, on Beast's parser. It does no I/O.
class HttpReader {
 public:
  enum class Kind { request, response, response_without_body };
  enum class Event { need_more, head, body, done, error };

  struct Head {
    int status = 0;
    bool http11 = true;
    bool keep_alive = true;
    std::optional<std::uint64_t> content_length;
  };
  struct Fault {
    int status = 400;
    std::string reason;
  };

  HttpReader();
  ~HttpReader();

  // Begins a message. Its method, target and headers go to `message`.
  void reset(Kind kind, Request& message, std::size_t header_limit);

  // Takes one step, and removes from `input` what it has used. What it leaves must be given again.
  Event next(std::string_view& input);
  // The connection has closed: does that end the message properly?
  bool ends_at_close() const;

  const Head& head() const { return head_; }
  std::string_view body() const { return body_; }  // the piece that the last step gave, inflated
  const Fault& fault() const { return fault_; }

 private:
  struct Parsers;
  template <bool is_request>
  class Parser;

  Event read_head(std::string_view& input);
  Event check_head();
  Event read_body(std::string_view& input);
  Event fail(int status, std::string reason);

  std::unique_ptr<Parsers> parsers_;
  Request* message_ = nullptr;
  std::size_t header_limit_ = 0;
  std::size_t searched_ = 0;  // for the end of the head
  bool head_done_ = false;
  Head head_;
  std::string_view body_;
  Fault fault_;
};

std::string_view reason_phrase(int status);

}  // namespace backstop::net
