#pragma once

#include <memory>
#include <optional>
#include <span>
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
#include "backstop/dialect/stream_writer.hpp"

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

// A wire format as providers speak it.
class ProviderDialect {
 public:
  virtual ~ProviderDialect() = default;
  // The request body, or why this target cannot honour the request.
  Result<std::string> write_request(const Conversation& conversation, const Changes& changes) const;
  // All of write_request but the revisions that are the same in every dialect.
  virtual Result<std::string> write_conversation(const Conversation& conversation,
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
  void edit_request(const RequestView& request, const Changes& changes, std::string& out, Loan* loan) const;
  // An error says what in the request exists only in this dialect.
  virtual Result<Conversation> read_conversation(const RequestView& request) const = 0;
  virtual Reasoning read_reasoning(json::Value body) const = 0;

  virtual std::unique_ptr<Assembler> make_assembler() const = 0;
  virtual std::string write_reply(const Reply& reply, const RequestView& request) const = 0;
  // `request` outlives the writer.
  virtual std::unique_ptr<StreamWriter> make_stream_writer(const RequestView& request) const = 0;
  virtual std::string write_error(const ErrorReply& error) const = 0;

 private:
  // All of edit_request but the revisions that are the same in every dialect.
  virtual void splice_request(const RequestView& request, const Changes& changes, std::string& out,
                              Loan* loan) const = 0;
};

// The providers whose URLs, credentials and other endpoints go with a dialect.
enum class Family { openai, google, anthropic, bedrock };

// What the other layers know of a dialect. The table is in dialect.cpp.
struct Traits {
  Id id;
  std::string_view name;  // in the log and the metrics
  Family family;
  const ProviderDialect* codec;
  // Paths under the API's root, or empty where the path names the model.
  std::string_view generate_path;
  std::string_view count_path;
  std::string_view embed_path;
  std::string_view count_field = "input_tokens";  // where its reply has a token count
  bool has_stop_sequences = true;
  bool resumes_by_token = false;  // which is good only for the unchanged prompt
};
std::span<const Traits> all_dialects();
const Traits& traits_of(Id id);

// Whether `request` must be read into a conversation and written anew for `target`. That is so even within
// one dialect where the host lacks the kinds of tool that the request uses.
bool needs_translation(const RequestView& request, Id target, const Quirks& quirks);

const ProviderDialect& provider_dialect(Id id);
const CallerDialect& caller_dialect(Id id);  // any but Bedrock

// What an error reply from any provider means. `body` need not be JSON.
Failure classify_error(int status, std::string_view body);

}  // namespace backstop::dialect
