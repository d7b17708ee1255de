#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/json.hpp"
#include "backstop/core/params.hpp"
#include "backstop/dialect/adjustments.hpp"
#include "backstop/dialect/quirks.hpp"
#include "backstop/dialect/reply.hpp"

namespace backstop::dialect {

// A schema as the caller wrote it.
struct SchemaView {
  json::Value schema;  // missing if there is none
  bool strict = false;
  bool gemini_typed = false;
};

// The one parameter, a string, of the function that stands for a custom tool.
inline constexpr std::string_view custom_tool_parameter = "input";

// How a tool in a namespace is known where there are no namespaces.
inline std::string qualified_tool_name(std::string_view space, std::string_view name) {
  if (space.empty() || space == "functions") return std::string(name);  // where all tools are by default
  return std::string(space).append("__").append(name);
}

struct ToolView {         // a tool that the caller runs; built-in tools are not listed
  std::string_view name;  // qualified, if it is in a namespace
  SchemaView parameters;
  json::Value declaration;  // the object that holds its name, description and schema
  std::string_view space;   // its namespace, or empty
  bool custom = false;  // it takes free text, and `parameters` are those of the function that stands for it

  std::string_view own_name() const { return declaration["name"].str(); }
};

enum class Effort { unset, none, minimal, low, medium, high, max };
enum class Format { text, json, schema };
enum class ToolChoice { automatic, none, required, named };

// What the gateway must know of a generation request, read without building the conversation.
struct RequestView {
  json::Value body;
  Id dialect = Id::openai_chat;
  std::string_view model;
  bool stream = false;
  bool stream_as_array = false;            // Gemini without alt=sse
  bool wants_usage = true;                 // false for an OpenAI chat stream without include_usage
  std::optional<std::int64_t> max_tokens;  // the largest of all its spellings
  std::optional<std::int64_t> thinking_budget;
  Effort effort = Effort::unset;  // with a budget, the nearest level
  bool slow = false;              // high reasoning effort, or a tier such as flex or background
  bool logprobs = false;
  bool has_stop = false;
  json::Value stop;  // one sequence, or a list
  // Equal for requests that use the same features: built-in tools, a forced tool, a format, thinking and so
  // on. What one request teaches about a model holds only for others of its shape.
  std::uint64_t shape = 0;
  std::int64_t choices = 1;
  Format format = Format::text;
  SchemaView response;
  std::vector<ToolView> tools;
  ToolChoice tool_choice = ToolChoice::automatic;
  std::string_view forced_tool;
  bool has_other_tools = false;    // built-in or deferred: a call may name a tool that `tools` lacks
  bool has_tool_forms = false;     // custom tools, namespaces, or tools that the history declares
  bool after_tool_result = false;  // the last turn is a tool result, so an empty answer is normal
  bool side_effects = false;       // it acts at the provider, so sending it twice is not harmless
  bool resumes = false;            // it continues earlier output (prefill, token): the reply is only a tail
  bool watchable = true;           // a stream in its own dialect assembles to the same reply
  // The caller sends earlier Responses output back as ids alone, as the Vercel AI SDK does unless `store` is
  // false. Only its User-Agent shows that, so the gateway sets this.
  bool refers_to_items = false;
  std::vector<std::shared_ptr<const std::string>> qualified_names;  // what `tools` points into

  bool forces_tool() const { return tool_choice == ToolChoice::named || tool_choice == ToolChoice::required; }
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
  std::optional<std::int64_t>
      ceiling;                      // binds every spelling of the limit, also where `max_tokens` is not set
  bool wants_usage = false;         // ask a stream for its usage, even if the caller did not
  bool drop_builtin_tools = false;  // where the target lacks them
  const Params* params = nullptr;
  std::string_view extra_body;  // a JSON object that is merged into the request last; null removes a member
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
  Adjustments* adjustments = nullptr;  // filled in as the request is written

  void note(Setting left_out) const {
    if (adjustments != nullptr) adjustments->left_out.add(left_out);
  }
  void note(Mend mend) const {
    if (adjustments != nullptr) adjustments->mends.add(mend);
  }
};

// The name of a field other than `model` with which a request of any kind could reach a second model, or
// empty. A key that is limited to some routes must not send one.
std::string_view second_model_field(json::Value body);

}  // namespace backstop::dialect
