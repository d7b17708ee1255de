#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/json.hpp"

namespace backstop::dialect {

enum class Id { openai_chat, openai_responses, gemini, anthropic, bedrock };

enum class PartKind {
  text,
  reasoning,
  refusal,
  call,    // of a function that the caller runs; its text is the arguments, as JSON
  media,   // its text is base64 and its name the MIME type
  opaque,  // exists only in its own dialect (a built-in tool's work, audio); its text is the native JSON
};

enum class Finish {
  none,  // generation has not ended
  stop,
  tool_calls,
  length,
  context_full,
  paused,  // resumable, and no failure: CONTINUATION, pause_turn, a queued background job
  refusal,
  filtered,
  malformed_call,
  malformed_output,
  repetition,
  bad_request,  // such as MISSING_THOUGHT_SIGNATURE
  error,        // the provider gave up
  unknown,      // never taken for `stop`
};

struct Usage {
  std::int64_t input = 0;   // cache reads and writes included
  std::int64_t output = 0;  // reasoning included
  std::int64_t cached = 0;
  std::int64_t cache_written = 0;
  std::int64_t reasoning = 0;
  std::int64_t cache_written_1h = 0;  // the share of `cache_written` that is kept for an hour
  bool input_reported = false;
  // `output` is the provider's count of all the output seen. Otherwise it is a lower bound, as where a stream
  // was cut off, and Reply::output_bytes allows an estimate.
  bool output_reported = false;
};

// One step of a reply. A whole body and a stream both decode to these. The views last until the decoder or
// the Document is next used.
struct Event {
  enum class Kind {
    start,     // id, and the model in `name`; a preamble, not content
    delta,     // begins a part or adds to it; id, name and signature are set as they become known
    restated,  // the whole text of a part said again, as Responses does; only `source` matters
    part_end,  // where the dialect marks it
    finish,    // of one choice; `text` is the provider's word, `signature` a continuation token,
               // and `name` the dialect's own word where the provider's differs
    usage,     // the totals so far
    end,       // the stream's last word, such as [DONE]
  };
  Kind kind = Kind::delta;
  std::size_t choice = 0;
  std::size_t part = 0;  // counts from 0 within the choice, in order of first appearance, without gaps
  PartKind part_kind = PartKind::text;
  std::string_view text;
  std::string_view id;
  std::string_view name;
  std::string_view signature;
  // Where the text of a part stands in the frame, so that it can be amended in place: a string that holds it,
  // or the arguments themselves. For a finish, the reason. Where Anthropic signs its reasoning,
  // the signature.
  json::Value source;
  Finish finish = Finish::none;
  Usage usage;
  bool commentary = false;  // of a delta or a part's end; see Part
  bool incomplete = false;  // of a part's end; see Part
  bool replaces = false;    // a delta whose text stands for all that its part had
  bool irregular = false;   // the provider wrote it in a way that the dialect's SDKs would misread
};

struct Part {
  PartKind kind = PartKind::text;
  std::string text;
  std::string id;
  std::string name;
  std::string signature;
  bool ended = false;
  bool commentary = false;  // what a model says while it works, as opposed to its answer
  bool incomplete = false;  // the provider broke it off, and counts it as no part of the reply
};

struct Choice {
  std::vector<Part> parts;
  Finish finish = Finish::none;
  std::string native_finish;
  std::string continuation;
  // The model meant to call a tool, and no call could be had.
  enum class LostCall { none, announced, written_as_text };
  LostCall lost_call = LostCall::none;
};

// The sum of a reply's events: all that inspection and translation need.
struct Reply {
  Id origin = Id::openai_chat;
  std::string id;
  std::string model;
  std::vector<Choice> choices;
  Usage usage;
  std::size_t output_bytes = 0;  // of the text, reasoning and arguments that the model wrote
  bool ended = false;            // an `end` event came
  // It was normalized in a way that cannot be amended in place: the provider's own bytes must not reach the
  // caller, who gets a reply written from this model.
  bool rewritten = false;

  void apply(const Event& event);
};

}  // namespace backstop::dialect
