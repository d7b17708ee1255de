#pragma once

#include <string>

#include "backstop/core/frames.hpp"
#include "backstop/dialect/reply.hpp"

namespace backstop::dialect {

// An error for the caller, before it is put in a dialect.
struct ErrorReply {
  int status = 502;
  std::string code;  // a failure kind, or a word such as invalid_request
  std::string message;
  std::string param;
  std::string attempts;  // a JSON array, or empty
  std::string original;  // the body of a provider's error that is being returned, if in the caller's dialect
  std::string members;   // a JSON object whose members are added to the error's, or empty
};

// Writes a stream for the caller, appending to `out`.
class StreamWriter {
 public:
  virtual ~StreamWriter() = default;

  // From events: `start` comes first, a call comes whole in one delta, `usage` comes before any `finish`,
  // and `end` comes last. Where several attempts make one stream, `origin` can change midway.
  virtual void write(const Event& event, Id origin, std::string& out) = 0;
  // A frame from a provider of the same dialect, as it came.
  virtual void relay(const Frame& frame, std::string& out) = 0;
  // Ends a relayed stream that was complete, adding what the provider left out ([DONE], a closing bracket).
  virtual void end_relay(std::string& out) = 0;
  // Prepares to go on with a relayed stream from events. `sent` is what the caller has, which is no call.
  virtual void take_over(const Reply& sent) = 0;
  // A frame of the same dialect that is not relayed. What the events lack, such as the details of the usage,
  // is kept for the end of the stream.
  virtual void salvage(json::Value frame) = 0;

  // Bytes that every SDK of this dialect ignores, before the first event or between two.
  virtual void keep_alive(std::string& out) = 0;
  // Ends the stream so that every SDK of this dialect raises. Returns false if no bytes can do that, and the
  // connection must be cut after them.
  virtual bool fail(const ErrorReply& error, std::string& out) = 0;
};

}  // namespace backstop::dialect
