#include "dialect/common/openai.hpp"

#include "dialect/common/request_writer.hpp"
#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {
namespace {

json::Value custom_tool_schema() {
  static const json::Document schema = [] {
    json::Document document;
    const std::string name = json::quote(custom_tool_parameter);
    (void)document.adopt(concat(
        {R"({"type":"object","properties":{)", name, R"(:{"type":"string"}},"required":[)", name, "]}"}));
    return document;
  }();
  return schema.root();
}

// Coding agents offer these unasked: a search of the provider's cache, and a search for tools, all of which
// a translated request declares anyway.
bool is_offered_unasked(json::Value tool) {
  return tool["type"].str() == "tool_search" || tool["external_web_access"].is_false();
}

void read_openai_tools(json::Value body, ConversationBuilder& builder) {
  Conversation& conversation = builder.conversation();
  read_builtin_tools(body["tools"], builder);
  const json::Value choice = body["tool_choice"];
  const std::string_view type = choice["type"].str();
  if (type == "allowed_tools") {
    std::vector<std::string_view> names;
    for (const json::Value tool : nested_or_flat(choice, type)["tools"]) {
      names.push_back(
          qualified_name_of(nested_or_flat(tool, first_known(tool["type"].str(), "function")), conversation));
    }
    builder.allow_only(names);
  } else if (type == "custom" || choice["namespace"]) {
    conversation.tool_choice = ToolChoice::named;
    conversation.forced_tool = qualified_name_of(nested_or_flat(choice, type), conversation);
  } else if (!is_one_of(type, {"function", ""})) {
    builder.leave_out_builtin(type);
  }
}

}  // namespace

void view_openai_function(json::Value declaration, RequestView& view, Faults& faults) {
  const std::string_view name = declaration["name"].str();
  if (name.empty()) faults.add("every function in 'tools' needs a 'name'");
  const json::Value schema = declaration["parameters"];
  view.tools.push_back(
      {name, {schema ? schema : json::Value(), declaration["strict"].is_true()}, declaration});
}

void view_openai_custom_tool(json::Value declaration, RequestView& view, Faults& faults) {
  const std::string_view name = declaration["name"].str();
  if (name.empty()) faults.add("every custom tool in 'tools' needs a 'name'");
  view.tools.push_back(
      {.name = name, .parameters = {custom_tool_schema()}, .declaration = declaration, .custom = true});
  view.has_tool_forms = view.has_other_tools = true;
}

void view_openai_tool_choice(json::Value choice, RequestView& view) {
  static constexpr Named<ToolChoice> modes[] = {
      {"none", ToolChoice::none}, {"required", ToolChoice::required}, {"any", ToolChoice::required}};
  const std::string_view type = choice["type"].str();
  if (!choice.is_object() || type == "allowed_tools") {
    const json::Value mode = choice.is_object() ? nested_or_flat(choice, type)["mode"] : choice;
    view.tool_choice = look_up(modes, mode.str(), ToolChoice::automatic);
  } else if (type.empty() || type == "function") {
    view.forced_tool = nested_or_flat(choice, "function")["name"].str();
    if (!view.forced_tool.empty()) view.tool_choice = ToolChoice::named;
  }
}

void view_openai_format(json::Value format, RequestView& view, Faults& faults) {
  faults.expect(format, json::Type::object);
  const std::string_view type = format["type"].str();
  if (type != "json_object" && type != "json_schema") return;
  // llama.cpp also takes a schema beside json_object.
  const json::Value holder = nested_or_flat(format, "json_schema");
  const json::Value schema = holder["schema"];
  if (schema && !schema.is_object() && !schema.is_bool())
    faults.add("the response format's 'schema' must be an object");
  view.format = schema ? Format::schema : Format::json;
  if (schema) view.response = {schema, holder["strict"].is_true()};
}

Reasoning read_openai_reasoning(json::Value effort, json::Value reasoning) {
  const std::string_view level = first_known(effort.str(), reasoning["effort"].str());
  Reasoning read = reasoning_with_budget(reasoning["max_tokens"].integer().value_or(-1));
  if (!level.empty()) read = {effort_named(level)};
  read.shown = reasoning["summary"].is_string();
  return read;
}

void read_openai_settings(json::Value body, json::Value format, ConversationBuilder& builder) {
  Conversation& conversation = builder.conversation();
  conversation.sampling = {
      body["temperature"],      body["top_p"], body["top_k"],           body["frequency_penalty"],
      body["presence_penalty"], body["seed"],  strings_of(body["stop"])};
  conversation.parallel_calls = !body["parallel_tool_calls"].is_false();
  conversation.cache = cache_mark(body);

  conversation.reasoning = read_openai_reasoning(body["reasoning_effort"], body["reasoning"]);

  const std::string_view type = format["type"].str();
  if (format && !is_one_of(type, {"text", "json_object", "json_schema"}))
    builder.refuse_type(type, "a response format");
  conversation.response_name = nested_or_flat(format, "json_schema")["name"].str();
  conversation.response_description = nested_or_flat(format, "json_schema")["description"].str();

  read_openai_tools(body, builder);
}

void read_builtin_tools(json::Value tools, ConversationBuilder& builder) {
  using Builtin = ConversationBuilder::Builtin;
  for (const json::Value tool : tools) {
    const std::string_view type = tool["type"].str();
    if (is_one_of(type, {"function", "", "custom", "namespace"})) continue;
    builder.leave_out_builtin(type, is_offered_unasked(tool) ? Builtin::optional : Builtin::needed);
  }
}

Text custom_call_arguments(json::Value input, Conversation& conversation) {
  return conversation.keep(
      concat({"{", json::quote(custom_tool_parameter), ":", input.is_string() ? input.raw() : "\"\"", "}"}));
}

std::string_view qualified_name_of(json::Value holder, Conversation& conversation) {
  const std::string_view space = holder["namespace"].str();
  const std::string_view name = holder["name"].str();
  return space.empty() ? name : conversation.keep(qualified_tool_name(space, name));
}

Block read_openai_file(json::Value file, ConversationBuilder& builder) {
  const std::string_view data = file["file_data"].str();
  const std::string_view url = first_known(data, file["file_url"].str());
  if (url.empty()) builder.refuse("an uploaded file");
  Block block = media_block(url, "application/pdf", file["filename"].str());
  if (!data.empty() && !data.starts_with("data:") && !data.starts_with("http")) {
    block.media = {.type = media_block(block.name, "application/pdf").media.type, .data = data};
  }
  return block;
}

void write_openai_function(json::Writer& out, const Prompt& prompt, const Tool& tool) {
  write_description(out.key("name").string(tool.name), tool);
  out.key("parameters").raw(first_known(prompt.schema_of(tool).text, no_parameters));
}

void write_openai_schema(json::Writer& out, const Prompt& prompt) {
  out.key("name").string(first_known(prompt->response_name, "response"));
  out.string_if("description", prompt->response_description);
  out.key("schema").raw(prompt.response.text).key("strict").boolean(prompt.response.strict);
}

void write_openai_tool_mode(json::Writer& out, const Prompt& prompt) {
  if (prompt.tool_choice == ToolChoice::none) out.key("tool_choice").string("none");
  if (prompt.tool_choice == ToolChoice::required) out.key("tool_choice").string("required");
  if (!prompt.parallel_calls) out.key("parallel_tool_calls").boolean(false);
}

void write_openai_arguments(json::Writer& out, const Block& call, const Quirks& quirks) {
  if (!quirks.rewrite_history) {
    write_text(out, call.text.empty() ? Text("{}") : call.text);
    return;
  }
  // Servers that put the history through a template parse these.
  std::string arguments;
  json::Writer object(arguments);
  write_arguments(object, call.text);
  out.string(arguments);
}

bool needs_cache_marks(const Quirks& quirks, std::span<const Block> blocks) {
  return (quirks.cache_markers || quirks.cache_breakpoints) &&
         std::ranges::any_of(blocks, [](const Block& block) { return block.cache.set; });
}

void write_openai_cache_mark(json::Writer& out, const Quirks& quirks, const CacheMark& mark) {
  if (quirks.cache_markers) write_cache_control(out, mark);
  if (quirks.cache_breakpoints && mark.set) out.key("prompt_cache_breakpoint").raw(R"({"mode":"explicit"})");
}

std::string_view openai_effort(Effort effort) { return effort == Effort::none ? "none" : level_of(effort); }

}  // namespace backstop::dialect
