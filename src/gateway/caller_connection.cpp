#include "gateway/caller_connection.hpp"

namespace backstop::gateway {

void CallerConnection::add_header(std::string_view name, std::string_view value) {
  net::append_header(lines_, name, value);
}

void CallerConnection::keep_alive_every(Duration interval, std::weak_ptr<void> owner) {
  if (interval <= Duration()) return;
  keep_alive_interval_ = interval;
  timer_.on_expiry(std::move(owner), [this] {
    if (exchange_->backlog() == 0) stream_.writer().keep_alive(stream_.buffer());
    flush({});
  });
  // The head must reach an SDK before its own timeout, but after the time for a failure with a true status.
  const policy::Overrides& asked = request_.overrides;
  const Duration last_call =
      (asked.patience().value_or(interval) + asked.sdk_deadline().value_or(interval)) / 2;
  timer_.expire_at(request_.start + std::min(interval, last_call));
}

net::Exchange* CallerConnection::take_exchange() {
  timer_.never_expire();
  return std::exchange(exchange_, nullptr);
}

std::string_view CallerConnection::stream_type() const {
  if (request_.passes_through()) return {};
  if (view_.stream_as_array) return json_content_type;
  // The last line keeps an nginx in front from buffering the stream.
  return "content-type: text/event-stream; charset=utf-8\r\ncache-control: no-cache\r\nx-accel-buffering: "
         "no\r\n";
}

std::string CallerConnection::all_lines(const Head& head, std::string_view content_type) const {
  std::string lines;
  lines.reserve(content_type.size() + request_.caller.reply_headers.size() + lines_.size() +
                head.lines.size());
  lines.append(content_type).append(request_.caller.reply_headers).append(lines_).append(head.lines);
  return lines;
}

void CallerConnection::flush(const Head& head) {
  std::string& buffer = stream_.buffer();
  if (!std::exchange(head_has_left_, true)) {
    exchange_->begin(head.status, all_lines(head, stream_type()), buffer);
  } else if (!buffer.empty()) {
    exchange_->write(buffer);
  }
  buffer.clear();
  if (keep_alive_interval_ > Duration()) timer_.expire_at(Clock::now() + keep_alive_interval_);
}

bool CallerConnection::congested() const {
  constexpr std::size_t most_backlog = 64 * 1024;
  return exchange_->backlog() > most_backlog;
}

void CallerConnection::end_stream(const Head& head) {
  if (head_has_left_) {
    take_exchange()->end(stream_.buffer());
  } else {
    take_exchange()->respond(head.status, all_lines(head, stream_type()), stream_.buffer());
  }
}

void CallerConnection::respond(const Head& head, std::string_view body) {
  const std::string lines = all_lines(head, request_.passes_through() ? "" : json_content_type);
  take_exchange()->respond(head.status, lines, body);
}

void CallerConnection::fail(const dialect::ErrorReply& error, std::string lines,
                            const std::weak_ptr<void>& owner) {
  const Head head{.lines = std::move(lines)};
  // Codex compacts its history only on an overflow that comes inside the stream, as OpenAI sends it.
  const bool belongs_in_stream = request_.from_codex && error.code == "context_length" && view_.stream;
  if (!head_has_left_ && stream_.buffer().empty() && !belongs_in_stream) {
    const std::string body = request_.dialect().write_error(error);
    const std::string all = all_lines(head, json_content_type);
    take_exchange()->respond(error.status, all, body);
    return;
  }
  // What came before the failure leaves on its own: some SDKs see an error only at the start of a read.
  flush(head);
  if (request_.passes_through()) {
    take_exchange()->abort();
    return;
  }
  // The Vercel AI SDK's text stream swallows an error event, and throws only when the body breaks.
  if (stream_.writer().fail(error, stream_.buffer()) && !request_.from_vercel_sdk) {
    take_exchange()->end(stream_.buffer());
    return;
  }
  flush({});
  timer_.never_expire();
  // Node's fetch drops what is unread when a body breaks, and the error's words would be lost.
  break_timer_ = std::make_unique<net::Timer>(exchange_->loop());
  break_timer_->set(Clock::now() + std::chrono::milliseconds(250), owner, [this] {
    if (net::Exchange* exchange = take_exchange()) exchange->abort();
  });
}

}  // namespace backstop::gateway
