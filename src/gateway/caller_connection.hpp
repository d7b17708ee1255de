#pragma once

#include "gateway/delivery/caller_stream.hpp"
#include "gateway/request/payload.hpp"

namespace backstop::gateway {

// The caller's side of a request: one whole reply, or a stream that is kept alive through long silences.
class CallerConnection {
 public:
  struct Head {
    int status = 200;
    std::string lines;
  };

  CallerConnection(net::Exchange& exchange, const Request& request, const Payload& payload)
      : exchange_(&exchange),
        request_(request),
        view_(payload.view),
        stream_(request.dialect(), payload.view),
        timer_(exchange.loop()) {}

  void add_header(std::string_view name, std::string_view value);  // to whatever reply is sent
  void add_headers(std::string_view lines) { lines_ += lines; }
  void keep_alive_every(Duration interval, std::weak_ptr<void> owner);
  void on_hangup() { take_exchange(); }

  // Events are written to the stream's buffer, and leave with the next flush.
  CallerStream& stream() { return stream_; }
  bool head_has_left() const { return head_has_left_; }
  // Here and below, `head` counts only if none has left yet.
  void flush(const Head& head);
  bool congested() const;

  // Each of these ends the exchange.
  void end_stream(const Head& head);
  void respond(const Head& head, std::string_view body);
  void fail(const dialect::ErrorReply& error, std::string lines, const std::weak_ptr<void>& owner);

 private:
  std::string all_lines(const Head& head, std::string_view content_type) const;
  std::string_view stream_type() const;
  net::Exchange* take_exchange();

  net::Exchange* exchange_;  // null once it is over
  const Request& request_;
  const dialect::RequestView& view_;
  CallerStream stream_;
  std::string lines_;
  bool head_has_left_ = false;
  net::Watchdog timer_;
  Duration keep_alive_interval_{};
  std::unique_ptr<net::Timer> break_timer_;
};

inline constexpr std::string_view json_content_type = "content-type: application/json\r\n";

}  // namespace backstop::gateway
