// A request that stays in this dialect: a look at it, and edits to its bytes.
#include "dialect/common/editing.hpp"
#include "dialect/common/limits.hpp"
#include "dialect/common/openai.hpp"
#include "dialect/common/signature.hpp"
#include "dialect/common/writing.hpp"
#include "dialect/openai_responses/dialect.hpp"
#include "dialect/openai_responses/stowed_items.hpp"

namespace backstop::dialect::openai_responses {
namespace {

void view_tools(json::Value tools, RequestView& view, Faults& faults);

void view_namespace(json::Value space, RequestView& view, Faults& faults) {
  view.has_tool_forms = view.has_other_tools = true;
  const std::size_t first = view.tools.size();
  view_tools(space["tools"], view, faults);
  for (ToolView& tool : std::span(view.tools).subspan(first)) {
    tool.space = space["name"].str();
    tool.name = *view.qualified_names.emplace_back(
        std::make_shared<const std::string>(qualified_tool_name(tool.space, tool.own_name())));
  }
}

void view_tools(json::Value tools, RequestView& view, Faults& faults) {
  faults.expect(tools, json::Type::array);
  for (const json::Value tool : tools) {
    const std::string_view type = tool["type"].str();
    if (type == "function") {
      view_openai_function(tool, view, faults);
      continue;
    }
    if (type == "custom") view_openai_custom_tool(tool, view, faults);
    if (type == "namespace") view_namespace(tool, view, faults);
    view.has_other_tools = true;
    const bool hosted_shell = type == "shell" && tool["environment"]["type"].str().starts_with("container");
    view.side_effects |= hosted_shell || is_one_of(type, {"mcp", "code_interpreter"});
  }
}

void view_input(json::Value input, RequestView& view, Faults& faults) {
  if (!input.is_string()) faults.expect(input, json::Type::array);
  const StowedItems stowed(input);
  for (const json::Value item : input) {
    if (!item.is_object()) faults.add("every item of 'input' must be an object");
    const std::string_view type = item["type"].str();
    view.after_tool_result = type.ends_with("_output");
    if (type == "additional_tools" || type == "tool_search_output") {
      view.has_tool_forms = view.has_other_tools = true;
      view_tools(item["tools"], view, faults);
    }
    const std::string_view id = item["id"].str();
    if (id.starts_with("msg_") && is_invented_id(id) && is_reference(item) && !stowed.find(id)) {
      faults.add(
          "'input' refers to a message that came from another provider, and that nobody has stored; "
          "send its content, which 'store': false makes an SDK do");
    }
  }
}

// Takes out what an earlier reply from another dialect left in the history. OpenAI would look its ids up.
void scrub_history(json::Value input, const Quirks& quirks, json::Splice& splice) {
  const StowedItems stowed(input);
  for (const json::Value item : input) {
    splice.erase(carried_call_signature(item));
    const std::string_view id = item["id"].str();
    // An item that keeps its id would call for the refused reasoning that led to it.
    const bool disowned = quirks.no_signatures && !id.empty() && !is_reference(item) &&
                          is_one_of(item["type"].str(), {"reasoning", "message", "function_call"});
    const bool foreign = disowned || is_invented_id(id);
    const bool is_reasoning = id.starts_with("rs_") || item["type"].str() == "reasoning";
    if ((foreign && is_reasoning) || is_wrapped(item["encrypted_content"].str())) {
      splice.erase(item);
    } else if (foreign && (is_reference(item) || item["role"].str() == "assistant")) {
      // Without its id, a message is valid only in the short form.
      const json::Value content = (is_reference(item) ? stowed.find(id) : item)["content"];
      std::string text(content.str());
      for (const json::Value part : content) text += first_known(part["text"].str(), part["refusal"].str());
      splice.replace(item, text_message("assistant", text));
    } else if (foreign) {
      splice.erase(item["id"]);
    }
  }
}

void edit_format(const RequestView& request, const Changes& changes, json::Splice& splice) {
  if (request.format == Format::text) return;
  const json::Value format = request.body["text"]["format"];
  if (!changes.json_mode_only) {
    edit_schema(format, "schema", request.response, changes.response, splice);
  } else {
    const bool excluded = must_ask_for_json(changes, !request.tools.empty());
    splice.replace(format, excluded ? R"({"type":"text"})" : R"({"type":"json_object"})");
  }
}

void add_item(json::Value body, std::string item, bool at_end, json::Splice& splice) {
  const json::Value input = body["input"];
  if (input.is_array()) {
    if (at_end) {
      splice.append(input, std::move(item));
    } else {
      splice.prepend(input, std::move(item));
    }
    return;
  }
  const std::string own = input.is_string() ? text_message("user", input.str()) : "";
  splice.set(body, "input",
             concat({"[", at_end ? own : item, own.empty() ? "" : ",", at_end ? item : own, "]"}));
}

// Not in `instructions`: JSON mode looks for the word JSON in the input alone, and a reply echoes that field.
void instruct(json::Value body, std::string_view text, json::Splice& splice) {
  if (const json::Value system = message_of(body["input"], "system", "developer", false)) {
    add_paragraph(system["content"], text, "input_text", splice);
  } else {
    add_item(body, text_message("system", text), false, splice);
  }
}

void add_turn(json::Value body, bool from_model, std::string_view text, json::Splice& splice) {
  add_item(body, text_message(from_model ? "assistant" : "user", text), true, splice);
}

void add_nonce(json::Value body, std::string_view nonce, bool at_end, json::Splice& splice) {
  const json::Value input = body["input"];
  json::Value content;
  if (at_end) {
    const json::Value last = input.back();
    if (last["role"].str() == "user") content = last["content"];
    if (last["type"].str() == "function_call_output") content = last["output"];
  } else if (!body["instructions"].str().empty()) {
    content = body["instructions"];
  } else {
    content = message_of(input, "system", "developer", false)["content"];
    if (!content) content = message_of(input, "user", "user", false)["content"];
  }
  if (!content && input.is_string()) content = input;
  if (content) {
    add_to_content(content, nonce, at_end, "input_text", splice);
  } else {
    add_item(body, text_message(at_end ? "user" : "system", nonce), at_end, splice);
  }
}

}  // namespace

Result<RequestView> Dialect::view_request(json::Value body) const {
  if (!body.is_object()) return Error{"the request must be a JSON object"};
  Faults faults;
  RequestView view{.body = body,
                   .dialect = Id::openai_responses,
                   .model = body["model"].str(),
                   .stream = body["stream"].is_true()};
  faults.expect(body["model"], json::Type::string);
  faults.expect(body["stream"], json::Type::boolean);
  view.max_tokens = largest_limit(body, faults);
  view.slow = body["background"].is_true() || is_slow_tier(body["service_tier"]);
  view.logprobs = body["top_logprobs"].integer() > 0 || contains(body["include"].raw(), "logprobs");
  view.watchable = !body["background"].is_true();
  view.side_effects = body["background"].is_true() || body["conversation"];
  const json::Value previous = body["previous_response_id"];
  // A stored prompt or conversation can bring tools of its own.
  view.has_other_tools = body["prompt"] || previous || body["conversation"];
  if (!body["input"] && !view.has_other_tools) faults.add("'input' is required");
  if (is_invented_id(previous.str())) {
    faults.add(
        "'previous_response_id' names a response that came from another provider, and that nobody has "
        "stored; send the whole conversation in 'input'");
  }
  view_tools(body["tools"], view, faults);
  view_input(body["input"], view, faults);
  view_openai_tool_choice(body["tool_choice"], view);
  for (const ToolView& tool : view.has_tool_forms ? std::span(view.tools) : std::span<ToolView>()) {
    const bool is_forced =
        tool.own_name() == view.forced_tool && tool.space == body["tool_choice"]["namespace"].str();
    if (is_forced) view.forced_tool = tool.name;
  }
  view_openai_format(body["text"]["format"], view, faults);
  return finish_view(std::move(view), read_reasoning(body), faults);
}

void Dialect::splice_request(const RequestView& request, const Changes& changes, std::string& out,
                             Loan* loan) const {
  json::Splice splice;
  edit_model_and_stream(request, changes, splice);
  if (request.stream && !changes.stream) splice.erase(request.body["stream_options"]);
  if (const auto limit = limit_to_send(request, changes)) {
    set_limit(request.body, "max_output_tokens", std::max(*limit, least_limit), splice);
  }
  edit_format(request, changes, splice);
  edit_tools(request, changes, "parameters", splice);
  scrub_history(request.body["input"], changes.quirks, splice);
  write_edited(request.body, splice, changes, {instruct, add_turn, add_nonce}, out, loan);
}

}  // namespace backstop::dialect::openai_responses
