// A request that stays in this dialect: a look at it, and edits to its bytes.
#include "dialect/anthropic/dialect.hpp"
#include "dialect/common/claude.hpp"
#include "dialect/common/editing.hpp"
#include "dialect/common/limits.hpp"
#include "dialect/common/reading.hpp"
#include "dialect/common/signature.hpp"

namespace backstop::dialect::anthropic {
namespace {

json::Value format_of(json::Value body) {
  const json::Value format = body["output_config"]["format"];
  return format ? format : body["output_format"];  // its name during the beta
}

bool has_block(json::Value message, std::string_view type) {
  return std::ranges::any_of(message["content"],
                             [&](json::Value block) { return block["type"].str() == type; });
}

void view_tools(json::Value body, RequestView& view, Faults& faults) {
  static constexpr Named<ToolChoice> choices[] = {
      {"none", ToolChoice::none}, {"any", ToolChoice::required}, {"tool", ToolChoice::named}};
  faults.expect(body["tools"], json::Type::array);
  for (const json::Value tool : body["tools"]) {
    const std::string_view type = tool["type"].str();
    if (!type.empty() && type != "custom") {
      view.has_other_tools = true;
      view.side_effects |= type.starts_with("code_execution") || type.starts_with("mcp");
      continue;
    }
    if (tool["name"].str().empty()) faults.add("every item of 'tools' needs a 'name'");
    const json::Value schema = tool["input_schema"];
    view.tools.push_back(
        {tool["name"].str(), {schema ? schema : json::Value(), tool["strict"].is_true()}, tool});
  }
  view.side_effects |= body["mcp_servers"].size() > 0 || body["container"];
  const json::Value choice = body["tool_choice"];
  view.tool_choice = look_up(choices, choice["type"].str(), ToolChoice::automatic);
  if (view.tool_choice != ToolChoice::named) return;
  view.forced_tool = choice["name"].str();
  // A built-in tool that is forced gives no call to check.
  if (view.has_other_tools &&
      std::ranges::find(view.tools, view.forced_tool, &ToolView::name) == view.tools.end()) {
    view.tool_choice = ToolChoice::automatic;
  }
}

bool is_unusable_thinking(json::Value block, const Quirks& quirks) {
  const std::string_view type = block["type"].str();
  if (type != "thinking" && type != "redacted_thinking") return false;
  const std::string_view signature = block[type == "thinking" ? "signature" : "data"].str();
  return signature.empty() || is_wrapped(signature) || quirks.no_signatures;
}

// Takes out the reasoning and the signatures of other providers. True if the turn shows that it is theirs.
bool scrub_turn(json::Value message, const Quirks& quirks, json::Splice& splice) {
  const json::Value content = message["content"];
  std::size_t erased = 0;
  bool foreign_call = false;
  for (const json::Value block : content) {
    if (is_unusable_thinking(block, quirks)) {
      splice.erase(block);
      ++erased;
    } else if (block["type"].str() == "tool_use") {
      splice.erase(carried_call_signature(block));
      foreign_call |= !block["id"].str().starts_with("toolu_");
    }
  }
  if (erased > 0 && erased == content.size()) splice.erase(message);
  const json::Value first = content.at(0);
  return is_unusable_thinking(first, quirks) || (foreign_call && !first["type"].str().ends_with("thinking"));
}

// True if a tool loop is under way that did not begin with Claude's own thinking.
bool scrub_history(json::Value messages, const Quirks& quirks, json::Splice& splice) {
  std::optional<bool> loop_is_foreign;
  for (const json::Value message : messages) {
    if (message["role"].str() == "assistant") {
      const bool foreign = scrub_turn(message, quirks, splice);
      loop_is_foreign = loop_is_foreign.value_or(foreign);
    } else if (!has_block(message, "tool_result")) {
      loop_is_foreign.reset();
    }
  }
  return loop_is_foreign.value_or(false);
}

void edit_limit_and_thinking(const RequestView& request, const Changes& changes, bool loop_is_foreign,
                             json::Splice& splice) {
  const auto limit = limit_to_send(request, changes);
  if (limit) set_limit(request.body, "max_tokens", *limit, splice);
  const json::Value thinking = request.body["thinking"];
  const auto budget = thinking["budget_tokens"].integer();
  if (!budget) return;
  const bool overflows = limit && *budget >= *limit;
  const std::int64_t fitted = overflows ? fitted_thinking_budget(*budget, *limit) : *budget;
  if (loop_is_foreign || (overflows && fitted == 0)) {
    splice.erase(thinking);
  } else if (overflows) {
    splice.replace(thinking["budget_tokens"], std::to_string(fitted));
  }
}

void edit_format(const RequestView& request, const Changes& changes, json::Splice& splice) {
  const json::Value format = format_of(request.body);
  const json::Value config = request.body["output_config"];
  if (changes.json_mode_only) {
    splice.erase(format.key() == "format" && config.size() == 1 ? config : format);
  } else if (!changes.response.text.empty()) {
    splice.set(format, "schema", std::string(changes.response.text));
  }
}

// Vertex has the model in the path and the version in the body; Anthropic, the model in the body.
void edit_host(const RequestView& request, const Changes& changes, json::Splice& splice) {
  const json::Value version = request.body["anthropic_version"];
  if (!changes.quirks.claude_on_vertex) {
    splice.erase(version);
    edit_model_and_stream(request, changes, splice);
    return;
  }
  erase_all(request.body, "model", splice);
  if (!version) splice.set(request.body, "anthropic_version", json::quote(vertex_version));
  edit_stream_flag(request, changes, splice);
}

bool has_system_text(json::Value body) { return !Text(body["system"]).empty() || body["system"].size() > 0; }

void instruct(json::Value body, std::string_view text, json::Splice& splice) {
  if (has_system_text(body)) {
    add_paragraph(body["system"], text, "text", splice);
  } else {
    splice.set(body, "system", json::quote(text));
  }
}

void add_nonce(json::Value body, std::string_view nonce, bool at_end, json::Splice& splice) {
  const json::Value message = message_of(body["messages"], "user", "user", at_end);
  if (!at_end && has_system_text(body)) {
    add_to_content(body["system"], nonce, false, "text", splice);
  } else if (message) {
    // Results must open their turn.
    add_to_content(message["content"], nonce, at_end || has_block(message, "tool_result"), "text", splice);
  } else {
    instruct(body, nonce, splice);
  }
}

}  // namespace

Result<RequestView> Dialect::view_request(json::Value body) const {
  if (!body.is_object()) return Error{"the request must be a JSON object"};
  Faults faults;
  RequestView view{.body = body,
                   .dialect = Id::anthropic,
                   .model = body["model"].str(),
                   .stream = body["stream"].is_true()};
  faults.expect(body["model"], json::Type::string);
  faults.expect(body["stream"], json::Type::boolean);
  view.max_tokens = largest_limit(body, faults);
  view.stop = body["stop_sequences"];
  view.watchable = view.max_tokens != 0;  // which only warms the cache

  const json::Value last = faults.last_message(body["messages"]);
  view.after_tool_result = has_block(last, "tool_result");
  view.resumes = last["role"].str() == "assistant";
  if (const json::Value schema = format_of(body)["schema"]) {
    view.format = Format::schema;
    view.response = {schema, true};
    // After a turn that paused at a built-in tool, the JSON is still to come whole.
    const json::Value content = last["content"];
    view.resumes &= !content.is_array() || content.at(content.size() - 1)["type"].str() == "text";
  }
  view_tools(body, view, faults);
  return finish_view(std::move(view), read_reasoning(body), faults);
}

void Dialect::splice_request(const RequestView& request, const Changes& changes, std::string& out,
                             Loan* loan) const {
  json::Splice splice;
  edit_host(request, changes, splice);
  edit_limit_and_thinking(request, changes, scrub_history(request.body["messages"], changes.quirks, splice),
                          splice);
  edit_format(request, changes, splice);
  edit_tools(request, changes, "input_schema", splice);
  write_edited(request.body, splice, changes, {instruct, add_message, add_nonce}, out, loan);
}

}  // namespace backstop::dialect::anthropic
