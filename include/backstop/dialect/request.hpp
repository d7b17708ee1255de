#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/json.hpp"
#include "backstop/dialect/quirks.hpp"

namespace backstop::dialect {

// A schema as the caller wrote it.
struct SchemaView {
  json::Value schema;  // missing if there is none
  bool strict = false;
  bool gemini_typed = false;
};

struct ToolView {  // a function that the caller runs; built-in tools are not listed
  std::string_view name;
  SchemaView parameters;
  json::Value declaration;  // the object that holds its name, description and schema
};

enum class Format { text, json, schema };
enum class ToolChoice { automatic, none, required, named };

// What the gateway must know of a generation request, read without building the conversation.
struct RequestView {
  json::Value body;
  std::string_view model;
  bool stream = false;
  bool stream_as_array = false;  // Gemini without alt=sse
  bool wants_usage = true;       // false for an OpenAI chat stream without include_usage
  std::optional<std::int64_t> max_tokens;
  std::int64_t choices = 1;
  Format format = Format::text;
  SchemaView response;
  std::vector<ToolView> tools;
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string_view forced_tool;
  bool has_other_tools = false;    // built-in or deferred: a call may name a tool that `tools` lacks
  bool after_tool_result = false;  // the last turn is a tool result, so an empty answer is normal
  bool side_effects = false;       // it acts at the provider, so sending it twice is not harmless
  bool resumes = false;            // it continues earlier output (prefill, token): the reply is only a tail
  bool watchable = true;           // a stream in its own dialect assembles to the same reply
  // The caller sends earlier Responses output back as ids alone, as the Vercel AI SDK does unless `store` is
  // false. Only its User-Agent shows that, so the gateway sets this.
  bool refers_to_items = false;

  bool structured() const { return format != Format::text || tool_choice == ToolChoice::named; }
};

// A schema as the provider gets it. An empty `text` leaves the caller's own in place, which is only
// asked for within one dialect or where the caller gave none.
struct SentSchema {
  std::string_view text;
  bool strict = false;
  bool gemini_typed = false;  // goes in responseSchema or parameters, not in their JSON Schema twins
};

// What sets one attempt apart from the caller's request.
struct Changes {
  std::string_view model;
  bool stream = false;
  std::optional<std::int64_t> max_tokens;  // in place of the caller's
  bool limit_is_ours = false;              // the caller gave none
  SentSchema response;
  bool json_mode_only = false;    // ask for plain JSON; the schema is in `instruction`
  std::vector<SentSchema> tools;  // one for each of RequestView::tools, or none at all
  std::string instruction;        // added to the end of the system text
  // Goes into the system text if there is one, else into the first user text. It is put in as it is, with
  // no separator, so that it can be found and taken out of an echo.
  std::string nonce;
  bool nonce_at_end = false;  // at the end of the last user or tool turn instead, which keeps the cache
  struct Repair {
    std::string output;     // a model turn, as text; may be empty
    std::string complaint;  // the user turn after it
  };
  std::optional<Repair> repair;
  std::string continuation;  // Gemini's continuationToken
  Quirks quirks;
};

}  // namespace backstop::dialect
