#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backstop/dialect/dialect.hpp"

namespace backstop::gateway {

// The one stream that a caller gets, whichever attempts it comes from. Events gather in its buffer; sending
// them is for whoever holds the connection.
class CallerStream {
 public:
  // `request` outlives the stream, and need not have been read yet.
  CallerStream(const dialect::CallerDialect& dialect, const dialect::RequestView& request)
      : dialect_(dialect), request_(request) {}

  dialect::StreamWriter& writer() {
    if (!writer_) writer_ = dialect_.make_stream_writer(request_);
    return *writer_;
  }
  std::string& buffer() { return buffer_; }

 private:
  const dialect::CallerDialect& dialect_;
  const dialect::RequestView& request_;
  std::unique_ptr<dialect::StreamWriter> writer_;
  std::string buffer_;
};

// Whom an attempt must ask before it writes anything for the caller.
class StreamGate {
 public:
  // Null if the caller gets another attempt's output. After a grant, the stream is this attempt's until it
  // ends or is cancelled.
  virtual CallerStream* claim_stream() = 0;

 protected:
  ~StreamGate() = default;
};

}  // namespace backstop::gateway
