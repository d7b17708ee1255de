#pragma once

#include "gateway/delivery/caller_stream.hpp"
#include "gateway/job.hpp"

namespace backstop::gateway {

// The caller's side of a request: one whole reply, or a stream that is kept alive through long silences.
class Outlet {
 public:
  Outlet(net::Exchange& exchange, const Job& job)
      : exchange_(&exchange), job_(job), stream_(job.dialect(), job.request), silence_(exchange.loop()) {}

  void keep_alive_every(Duration interval, std::weak_ptr<void> owner);
  void abandon();  // the caller has gone

  std::optional<Error> charge(std::size_t bytes) { return exchange_->charge(bytes); }
  bool abandoned() const { return exchange_ == nullptr; }

  // Events are written to buffer(), and leave with the next flush.
  CallerStream& stream() { return stream_; }

  bool begun() const { return begun_; }
  // `headers` are added to the job's, and count only if the head has not left yet.
  void flush(std::string_view headers);
  bool congested() const;

  // Each of these ends the exchange.
  void end_stream(std::string_view headers);
  void respond(std::string_view headers, std::string_view body);
  void fail(std::string_view headers, const dialect::ErrorReply& error);

 private:
  std::string head(std::string_view headers, bool stream) const;
  net::Exchange& take_exchange();

  net::Exchange* exchange_;
  const Job& job_;
  CallerStream stream_;
  bool begun_ = false;
  net::Watchdog silence_;
  Duration interval_{};
};

}  // namespace backstop::gateway
