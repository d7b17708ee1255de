// A request that stays in this dialect: a look at it, and edits to its bytes.
#include "dialect/common/editing.hpp"
#include "dialect/common/limits.hpp"
#include "dialect/common/names.hpp"
#include "dialect/common/openai.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_chat/dialect.hpp"

namespace backstop::dialect::openai_chat {
namespace {

void view_tools(json::Value tools, RequestView& view, Faults& faults) {
  faults.expect(tools, json::Type::array);
  view.tools.reserve(tools.size());
  for (const json::Value tool : tools) {
    if (tools.key() == "functions") {
      view_openai_function(tool, view, faults);
    } else if (is_one_of(tool["type"].str(), {"function", ""})) {
      view_openai_function(tool["function"], view, faults);
    } else if (tool["type"].str() == "custom" && tool["custom"]) {
      view_openai_custom_tool(tool["custom"], view, faults);
    } else {
      view.has_other_tools = true;
      view.side_effects |= contains_any(tool["type"].str(), {"mcp", "code_"});
    }
  }
}

void view_messages(json::Value messages, RequestView& view, Faults& faults) {
  const json::Value last = faults.last_message(messages);
  const std::string_view role = last["role"].str();
  view.after_tool_result = role == "tool" || role == "function";
  // Servers that take a last assistant message as the start of the answer have a flag for it.
  view.resumes = role == "assistant" && (last["prefix"].is_true() || last["partial"].is_true() ||
                                         view.body["continue_final_message"].is_true());
}

void edit_limit(const RequestView& request, const Changes& changes, json::Splice& splice) {
  const std::string_view preferred =
      changes.quirks.legacy_max_tokens ? "max_tokens" : "max_completion_tokens";
  const std::string_view other = changes.quirks.legacy_max_tokens ? "max_completion_tokens" : "max_tokens";
  const json::Value body = request.body;
  const bool renames = changes.quirks.rename_limit && body[other];
  auto limit = limit_to_send(request, changes);
  if (!limit && renames) limit = request.max_tokens;
  if (!limit) return;
  set_limit(body, body[other] && !renames ? other : preferred, *limit, splice);
  if (renames) erase_all(body, other, splice);
}

void edit_stream_options(const RequestView& request, const Changes& changes, json::Splice& splice) {
  const bool adds_usage = changes.wants_usage && !request.wants_usage;
  if (changes.stream == request.stream && !adds_usage && !changes.quirks.no_stream_options) return;
  const json::Value options = request.body["stream_options"];
  if (!changes.stream || changes.quirks.no_stream_options) {
    splice.erase(options);
  } else if (options.is_object()) {
    splice.set(options, "include_usage", "true");
  } else {
    splice.set(request.body, "stream_options", R"({"include_usage":true})");
  }
}

void edit_format(const RequestView& request, const Changes& changes, json::Splice& splice) {
  if (request.format == Format::text) return;
  const json::Value format = request.body["response_format"];
  if (!changes.json_mode_only) {
    edit_schema(nested_or_flat(format, "json_schema"), "schema", request.response, changes.response, splice);
  } else if (must_ask_for_json(changes, !request.tools.empty())) {
    splice.erase(format);
  } else {
    splice.replace(format, R"({"type":"json_object"})");
  }
}

void make_portable(json::Value id, const Quirks& quirks, json::Splice& splice) {
  if (!(quirks.short_call_ids || quirks.only_portable_call_ids) || id.str().empty()) return;
  const std::string fitted = quirks.short_call_ids ? short_call_id(id.str()) : portable_call_id(id.str());
  if (fitted != id.str()) splice.replace(id, json::quote(fitted));
}

void scrub_calls(json::Value message, json::Value calls, const Quirks& quirks, json::Splice& splice) {
  bool must_sign = quirks.needs_call_signatures;  // Gemini behind this dialect
  for (const json::Value call : calls) {
    const json::Value unusable = quirks.no_signatures ? call["extra_content"] : carried_call_signature(call);
    if (std::exchange(must_sign, false) && (unusable || !call["extra_content"])) {
      splice.set(call, "extra_content",
                 concat({R"({"google":{"thought_signature":")", placeholder_signature, "\"}}"}));
    } else {
      splice.erase(unusable);
    }
    make_portable(call["id"], quirks, splice);
  }
  if (quirks.no_bare_calls && calls.size() > 0 && !message["reasoning_content"]) {
    splice.set(message, "reasoning_content", "\"\"");
  }
}

// Takes out what an earlier reply from another provider left in the history.
void scrub_history(json::Value messages, const Quirks& quirks, json::Splice& splice) {
  for (const json::Value message : messages) {
    bool foreign_reasoning = quirks.no_signatures;
    for (const json::Value member : message) {
      if (member.key() == "tool_calls") {
        scrub_calls(message, member, quirks, splice);
      } else if (member.key() == "tool_call_id") {
        make_portable(member, quirks, splice);
      } else if (member.key() == "reasoning_details") {
        foreign_reasoning |= is_wrapped(member.at(0)["signature"].str());
      }
    }
    if (!foreign_reasoning) continue;
    splice.erase(message["reasoning_details"]);
    if (!quirks.needs_reasoning_content) splice.erase(message["reasoning_content"]);
  }
}

void instruct(json::Value body, std::string_view text, json::Splice& splice) {
  if (const json::Value system = message_of(body["messages"], "system", "developer", false)) {
    add_paragraph(system["content"], text, "text", splice);
  } else {
    splice.prepend(body["messages"], text_message("system", text));
  }
}

void add_nonce(json::Value body, std::string_view nonce, bool at_end, json::Splice& splice) {
  const json::Value messages = body["messages"];
  json::Value message = at_end ? message_of(messages, "user", "tool", true) : json::Value();
  if (!message) message = message_of(messages, "system", "developer", false);
  if (!message) message = message_of(messages, "user", "user", false);
  if (message) {
    add_to_content(message["content"], nonce, at_end, "text", splice);
  } else {
    splice.prepend(messages, text_message("system", nonce));
  }
}

}  // namespace

Result<RequestView> Dialect::view_request(json::Value body) const {
  if (!body.is_object()) return Error{"the request must be a JSON object"};
  RequestView view{.body = body};
  Faults faults;
  json::Value messages;
  json::Value effort;
  json::Value reasoning;
  bool asks_usage = false;
  // One pass over the members, since every request comes through here.
  for (const json::Value member : body) {
    const std::string_view key = member.key();
    if (key == "model") {
      faults.expect(member, json::Type::string);
      view.model = member.str();
    } else if (key == "messages") {
      messages = member;
    } else if (key == "stream") {
      faults.expect(member, json::Type::boolean);
      view.stream = member.is_true();
    } else if (key == "reasoning_effort") {
      effort = member;
    } else if (key == "reasoning") {
      reasoning = member;
    } else if (key == "service_tier") {
      view.slow = is_slow_tier(member);
    } else if (key == "logprobs") {
      view.logprobs = member.is_true() || member.is_number();
    } else if (key == "stop") {
      view.stop = member;
    } else if (key == "web_search_options") {
      view.has_other_tools |= static_cast<bool>(member);
    } else if (key == "stream_options") {
      asks_usage = member["include_usage"].is_true();
    } else if (key == "tools" || key == "functions") {
      view_tools(member, view, faults);
    } else if (key == "tool_choice" || key == "function_call") {
      if (member) view_openai_tool_choice(member, view);
    } else if (key == "response_format") {
      view_openai_format(member, view, faults);
    } else if (key == "n") {
      view.choices = member.integer().value_or(1);
    } else if (key == "audio") {
      view.watchable = !member;  // streamed audio has another encoding
    }
  }
  view_messages(messages, view, faults);
  view.wants_usage = !view.stream || asks_usage;
  view.max_tokens = largest_limit(body, faults);
  return finish_view(std::move(view), read_openai_reasoning(effort, reasoning), faults);
}

void Dialect::splice_request(const RequestView& request, const Changes& changes, std::string& out,
                             Loan* loan) const {
  json::Splice splice;
  edit_model_and_stream(request, changes, splice);
  edit_stream_options(request, changes, splice);
  edit_limit(request, changes, splice);
  edit_format(request, changes, splice);
  edit_tools(request, changes, "parameters", splice);
  scrub_history(request.body["messages"], changes.quirks, splice);
  write_edited(request.body, splice, changes, {instruct, add_message, add_nonce}, out, loan);
}

}  // namespace backstop::dialect::openai_chat
