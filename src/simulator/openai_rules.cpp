// What OpenAI's chat endpoint is known to refuse.
#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"
#include "simulator/api.hpp"

namespace backstop::simulator {
namespace {

constexpr int deepest_strict_object = 10;
constexpr std::size_t longest_call_id = 40;

bool lists(json::Value array, std::string_view name) {
  return std::any_of(array.begin(), array.end(), [name](json::Value item) { return item.str() == name; });
}

bool has_type(json::Value schema, std::string_view type) {
  return schema["type"].str() == type || lists(schema["type"], type);
}

// Each of these gives the first fault, or nothing.
std::string strict_fault_here(json::Value schema, int depth) {
  for (const auto* keyword :
       {"oneOf", "allOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"}) {
    if (schema[keyword].exists()) return fmt::format("'{}' is not permitted", keyword);
  }
  if (schema["$ref"]) {
    if (!schema["$ref"].str().starts_with('#')) return "a reference must be local";
    return schema.size() > 1 ? "$ref cannot have keywords beside it" : "";
  }
  if (!schema["type"] && !schema["anyOf"]) return "schema must have a 'type' key";
  if (has_type(schema, "array") && !schema["items"]) return "array schema missing items";
  const std::string format = fmt::format(" {} ", schema["format"].str());
  if (schema["format"] && !contains(" date-time time date duration email hostname ipv4 ipv6 uuid ", format)) {
    return fmt::format("'{}' is not a valid format", schema["format"].str());
  }
  if (!has_type(schema, "object")) return "";
  if (depth >= deepest_strict_object) return "levels of nesting exceeds limit";
  if (!schema["additionalProperties"].is_false()) {
    return "'additionalProperties' is required to be supplied and to be false";
  }
  for (const json::Value property : schema["properties"]) {
    if (lists(schema["required"], property.key())) continue;
    return fmt::format("'required' is required to be supplied and to include '{}'", property.key());
  }
  return "";
}

std::string strict_fault(json::Value schema, int depth) {
  std::string fault = strict_fault_here(schema, depth);
  if (fault.empty() && schema["items"]) fault = strict_fault(schema["items"], depth);
  for (const std::string_view group : {"properties", "anyOf", "$defs", "definitions"}) {
    for (const json::Value child : schema[group]) {
      if (fault.empty()) fault = strict_fault(child, depth + (group == "properties" ? 1 : 0));
    }
  }
  return fault;
}

// `holder` is a response's json_schema or a tool's function.
std::optional<Objection> object_to_schema(json::Value holder, json::Value schema, std::string_view use,
                                          const char* param) {
  constexpr std::string_view allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-";
  const std::string_view name = holder["name"].str();
  if (name.empty() || name.size() > 64 || name.find_first_not_of(allowed) != std::string_view::npos) {
    return Objection{"Invalid 'name': string does not match pattern.", param, "invalid_value"};
  }
  if (!holder["strict"].is_true() || !schema) return std::nullopt;
  const bool is_object = schema["type"].str() == "object" && !schema["anyOf"];
  const std::string fault = is_object ? strict_fault(schema, 0) : "schema must be of 'type: \"object\"'";
  if (fault.empty()) return std::nullopt;
  return Objection{fmt::format("Invalid schema for {} '{}': {}.", use, name, fault), param,
                   "invalid_json_schema"};
}

std::optional<Objection> object_to_messages(json::Value messages) {
  if (messages.size() == 0) return Objection{"Missing required parameter: 'messages'.", "messages"};
  std::vector<std::string_view> unanswered;
  for (const json::Value message : messages) {
    const bool is_result = message["role"].str() == "tool";
    if (is_result ? std::erase(unanswered, message["tool_call_id"].str()) == 0 : !unanswered.empty()) {
      return Objection{"Each tool call must be followed by one tool message with its id.", "messages"};
    }
    for (const json::Value call : message["tool_calls"]) {
      if (unanswered.emplace_back(call["id"].str()).size() > longest_call_id) {
        return Objection{"Invalid tool call id: string too long.", "messages", "string_above_max_length"};
      }
    }
  }
  return std::nullopt;
}

std::optional<Objection> object_to_settings(const Ask& ask, json::Value body) {
  if (body["stream_options"] && !ask.stream) {
    return Objection{"'stream_options' is only allowed when 'stream' is enabled.", "stream_options"};
  }
  const bool reasons = matches_glob("gpt-5*", ask.model) || matches_glob("o3*", ask.model);
  if (reasons && body["max_tokens"]) {
    return Objection{"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
                     "max_tokens", "unsupported_parameter"};
  }
  if (reasons && body["temperature"].number().value_or(1) != 1) {
    return Objection{"Unsupported value: 'temperature' takes only 1.", "temperature", "unsupported_value"};
  }
  if (body["response_format"]["type"].str() == "json_object" && !contains(to_lower(ask.prompt), "json")) {
    return Objection{"'messages' must contain the word 'json' to use 'json_object'.", "messages"};
  }
  return std::nullopt;
}

}  // namespace

std::optional<Objection> openai_objection(const Ask& ask, json::Value body) {
  auto objection = object_to_messages(body["messages"]);
  if (!objection) objection = object_to_settings(ask, body);
  if (const json::Value format = body["response_format"]["json_schema"]; format && !objection) {
    objection = object_to_schema(format, format["schema"], "response_format", "response_format");
  }
  for (const json::Value tool : body["tools"]) {
    const json::Value function = tool["function"];
    if (function && !objection)
      objection = object_to_schema(function, function["parameters"], "function", "tools");
  }
  return objection;
}

}  // namespace backstop::simulator
