#include "dialect/common/openai.hpp"

#include "dialect/common/words.hpp"
#include "dialect/common/writing.hpp"

namespace backstop::dialect {

void view_openai_function(json::Value declaration, RequestView& view, Faults& faults) {
  const std::string_view name = declaration["name"].str();
  if (name.empty()) faults.add("every function in 'tools' needs a 'name'");
  const json::Value schema = declaration["parameters"];
  view.tools.push_back(
      {name, {schema ? schema : json::Value(), declaration["strict"].is_true()}, declaration});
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

  for (const json::Value tool : body["tools"]) {
    if (!is_one_of(tool["type"].str(), {"function", ""})) builder.refuse_type(tool["type"].str(), "a tool");
  }
  if (const json::Value choice = body["tool_choice"]; choice["type"].str() == "allowed_tools") {
    std::vector<std::string_view> names;
    for (const json::Value tool : nested_or_flat(choice, "allowed_tools")["tools"]) {
      names.push_back(nested_or_flat(tool, "function")["name"].str());
    }
    builder.allow_only(names);
  }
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
  out.key("name").string(tool.name).string_if("description", tool.description);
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
  if (!prompt->parallel_calls) out.key("parallel_tool_calls").boolean(false);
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

void write_openai_error(json::Writer& out, const ErrorReply& error) {
  static constexpr Named<int> types[] = {
      {"authentication_error", 401}, {"permission_error", 403}, {"rate_limit_error", 429}};
  out.key("error").begin_object().key("message").string(error.message);
  out.key("type").string(
      name_in(types, error.status, error.status >= 500 ? "server_error" : "invalid_request_error"));
  error.param.empty() ? out.key("param").null() : out.key("param").string(error.param);
  // Agents act on codes such as context_length_exceeded, and on Azure's filter results.
  json::Document original;
  const json::Value own = original.parse(error.original) ? original.root()["error"] : json::Value();
  out.key("code").string(first_known(own["code"].str(), error.code));
  for (const json::Value member : own.is_object() ? own : json::Value()) {
    if (!is_one_of(member.key(), {"message", "type", "param", "code", "attempts"}))
      out.key(member.key()).compact(member);
  }
  if (!error.attempts.empty()) out.key("attempts").raw(error.attempts);
  out.end_object();
}

std::string openai_error_body(const ErrorReply& error) {
  std::string body;
  json::Writer out(body);
  write_openai_error(out.begin_object(), error);
  out.end_object();
  return body;
}

}  // namespace backstop::dialect
