#include "gateway/outlet.hpp"

namespace backstop::gateway {

void Outlet::keep_alive_every(Duration interval, std::weak_ptr<void> owner) {
  if (interval <= Duration()) return;
  interval_ = interval;
  silence_.on_expiry(std::move(owner), [this] {
    if (exchange_->backlog() == 0) stream_.writer().keep_alive(stream_.buffer());
    flush({});
  });
  // The head must reach an SDK before its own timeout, but after the time for a failure with a true status.
  const policy::Overrides& asked = job_.overrides();
  const Duration last_call =
      (asked.patience().value_or(interval) + asked.sdk_deadline().value_or(interval)) / 2;
  silence_.expire_at(job_.start + std::min(interval, last_call));
}

void Outlet::abandon() { take_exchange(); }

net::Exchange& Outlet::take_exchange() {
  silence_.never_expire();
  return *std::exchange(exchange_, nullptr);
}

std::string Outlet::head(std::string_view headers, bool stream) const {
  constexpr std::string_view whole = "content-type: application/json\r\n";
  // The last line keeps an nginx in front from buffering the stream.
  constexpr std::string_view events =
      "content-type: text/event-stream; charset=utf-8\r\ncache-control: no-cache\r\nx-accel-buffering: "
      "no\r\n";
  const std::string_view type = stream && !job_.request.stream_as_array ? events : whole;
  std::string lines;
  lines.reserve(type.size() + job_.caller.reply_headers.size() + headers.size());
  lines.append(type).append(job_.caller.reply_headers).append(headers);
  return lines;
}

void Outlet::flush(std::string_view headers) {
  if (!std::exchange(begun_, true)) {
    exchange_->begin(200, head(headers, true), stream_.buffer());
  } else if (!stream_.buffer().empty()) {
    exchange_->write(stream_.buffer());
  }
  stream_.buffer().clear();
  if (interval_ > Duration()) silence_.expire_at(Clock::now() + interval_);
}

bool Outlet::congested() const {
  constexpr std::size_t most_backlog = 64 * 1024;
  return exchange_->backlog() > most_backlog;
}

void Outlet::end_stream(std::string_view headers) {
  if (begun_) {
    take_exchange().end(stream_.buffer());
  } else {
    take_exchange().respond(200, head(headers, true), stream_.buffer());
  }
}

void Outlet::respond(std::string_view headers, std::string_view body) {
  take_exchange().respond(200, head(headers, false), body);
}

void Outlet::fail(std::string_view headers, const dialect::ErrorReply& error) {
  if (!begun_ && stream_.buffer().empty()) {
    take_exchange().respond(error.status, head(headers, false), job_.dialect().write_error(error));
    return;
  }
  // What came before the failure leaves on its own: some SDKs see an error only at the start of a read.
  flush(headers);
  if (stream_.writer().fail(error, stream_.buffer())) {
    take_exchange().end(stream_.buffer());
  } else {
    flush({});
    take_exchange().abort();
  }
}

}  // namespace backstop::gateway
