#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/buffer.hpp"
#include "backstop/core/failure.hpp"
#include "backstop/core/frames.hpp"
#include "backstop/core/json.hpp"
#include "backstop/core/result.hpp"
#include "backstop/dialect/conversation.hpp"
#include "backstop/dialect/reply.hpp"
#include "backstop/dialect/request.hpp"

namespace backstop::dialect {

// Turns one provider reply into events, which it appends. Each read gives the failure that the provider
// reported inside its 200, if it did.
class Decoder {
 public:
  virtual ~Decoder() = default;
  virtual std::optional<Failure> read_body(json::Value body, std::vector<Event>& events) = 0;
  // `data` is the frame's data parsed, or missing if that is not JSON, as [DONE] is not.
  virtual std::optional<Failure> read_frame(const Frame& frame, json::Value data,
                                            std::vector<Event>& events) = 0;
  // Whether the frames so far make a finished stream, should the body end here.
  virtual bool complete() const = 0;
};

// Builds from a stream the body that the same call without streaming returns, unknown fields included.
class Assembler {
 public:
  virtual ~Assembler() = default;
  virtual void add(const Frame& frame, json::Value data) = 0;
  virtual std::string body() = 0;
};

// An error for the caller, before it is put in a dialect.
struct ErrorReply {
  int status = 502;
  std::string code;  // a failure kind, or a word such as invalid_request
  std::string message;
  std::string param;
  std::string attempts;  // a JSON array, or empty
  std::string original;  // the body of a provider's error that is being returned, if in the caller's dialect
};

// Writes a stream for the caller, appending to `out`.
class StreamWriter {
 public:
  virtual ~StreamWriter() = default;

  // From events: `start` comes first, a call comes whole in one delta, `usage` comes before any `finish`,
  // and `end` comes last. To take over a relayed stream, it is first given what the caller already has.
  virtual void write(const Event& event, Id origin, std::string& out) = 0;
  // A frame from a provider of the same dialect, as it came.
  virtual void relay(const Frame& frame, std::string& out) = 0;
  // Ends a relayed stream that was complete, adding what the provider left out ([DONE], a closing bracket).
  virtual void end_relay(std::string& out) = 0;

  // Bytes that every SDK of this dialect ignores, before the first event or between two.
  virtual void keep_alive(std::string& out) = 0;
  // Ends the stream so that every SDK of this dialect raises. Returns false if no bytes can do that, and the
  // connection must be cut after them.
  virtual bool fail(const ErrorReply& error, std::string& out) = 0;
};

// A wire format as providers speak it.
class ProviderDialect {
 public:
  virtual ~ProviderDialect() = default;
  // The request body, or why this target cannot honour the request.
  virtual Result<std::string> write_request(const Conversation& conversation,
                                            const Changes& changes) const = 0;
  virtual std::unique_ptr<Decoder> make_decoder() const = 0;
  virtual std::unique_ptr<FrameReader> make_frame_reader() const { return make_sse_reader(); }
};

// A wire format that callers speak too.
class CallerDialect : public ProviderDialect {
 public:
  // An error names the field that is wrong. Gemini's model and stream flags are in the path, so the gateway
  // sets them.
  virtual Result<RequestView> view_request(json::Value body) const = 0;
  // Appends the caller's bytes with `changes` spliced in, for a provider of the same dialect.
  // `loan` is as for json::Splice::write.
  virtual void edit_request(const RequestView& request, const Changes& changes, std::string& out,
                            Loan* loan) const = 0;
  // An error says what in the request exists only in this dialect.
  virtual Result<Conversation> read_conversation(const RequestView& request) const = 0;

  virtual std::unique_ptr<Assembler> make_assembler() const = 0;
  virtual std::string write_reply(const Reply& reply, const RequestView& request) const = 0;
  // `request` outlives the writer.
  virtual std::unique_ptr<StreamWriter> make_stream_writer(const RequestView& request) const = 0;
  virtual std::string write_error(const ErrorReply& error) const = 0;
};

const ProviderDialect& provider_dialect(Id id);
const CallerDialect& caller_dialect(Id id);  // any but Bedrock

// What an error reply from any provider means. `body` need not be JSON.
Failure classify_error(int status, std::string_view body);

}  // namespace backstop::dialect
