#include <algorithm>

#include "backstop/core/json_splice.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "simulator/api.hpp"

namespace backstop::simulator {
namespace {

constexpr std::int64_t bytes_per_token = 4;
constexpr std::int64_t models_own_limit = 65536;
constexpr int deepest_example = 8;

std::int64_t tokens_in(std::string_view text) {
  return (static_cast<std::int64_t>(text.size()) + bytes_per_token - 1) / bytes_per_token;
}

// The plainest value of the schema's type. It heeds no pattern or format.
void write_example(json::Writer& out, json::Value schema, json::Value root, int depth) {
  const json::Value types = schema["type"];
  const std::string type = to_lower((types.is_array() ? types.at(0) : types).str());
  const std::string_view reference = schema["$ref"].str();
  if (depth > deepest_example) {
    out.null();
  } else if (!reference.empty()) {
    write_example(out, root["$defs"][reference.substr(reference.rfind('/') + 1)], root, depth + 1);
  } else if (schema["enum"]) {
    out.value(schema["enum"].at(0));
  } else if (schema["anyOf"]) {
    write_example(out, schema["anyOf"].at(0), root, depth + 1);
  } else if (type == "string") {
    out.string("A simulated answer.");
  } else if (type == "integer" || type == "number") {
    out.raw(schema["minimum"].is_number() ? schema["minimum"].raw() : "1");
  } else if (type == "boolean") {
    out.boolean(true);
  } else if (type == "array") {
    out.begin_array();
    if (depth < deepest_example / 2) write_example(out, schema["items"], root, depth + 1);
    out.end_array();
  } else {
    out.begin_object();
    for (const json::Value property : schema["properties"]) {
      write_example(out.key(property.key()), property, root, depth + 1);
    }
    out.end_object();
  }
}

std::string good_output(const Ask& ask) {
  if (!ask.wants_json && ask.forced_tool.empty()) return "This is a simulated answer, in a few plain words.";
  std::string text;
  json::Writer out(text);
  write_example(out, ask.schema, ask.schema, 0);
  return text;
}

std::string with_wrong_first_member(const std::string& text) {
  json::Document document;
  const auto root = document.parse(text);
  if (!root || root->size() == 0) return "false";
  json::Splice splice;
  const json::Value first = *root->begin();
  splice.replace(first, first.is_number() ? "\"many\"" : "42");
  return splice.apply(*root);
}

// JSON gets stuck inside its last string, as it does under constrained decoding.
void get_stuck(std::string& output) {
  if (output.ends_with('}') && contains(output, "\"")) output.resize(output.rfind('"'));
  while (tokens_in(output) <= models_own_limit) output += " Let me check that again.";
}

void keep_bytes(std::string& text, std::size_t size) {
  if (size >= text.size()) return;
  while (size > 0 && (static_cast<unsigned char>(text[size]) & 0xC0U) == 0x80U) --size;
  text.resize(size);
}

// `output` is the answer's text, or its last call's arguments.
void spoil(Answer& answer, std::string& output, Fault fault) {
  switch (fault) {
    case Fault::loop:
      get_stuck(output);
      break;
    case Fault::truncated:
    case Fault::filtered:
      keep_bytes(output, output.size() / 2);
      answer.finish = fault == Fault::filtered ? Finish::filtered : Finish::length;
      break;
    case Fault::invalid_json:
      replace_all(output, "\":", "\" is ");
      break;
    case Fault::fenced:
      output = "Here it is:\n```json\n" + output + "\n```";
      break;
    case Fault::schema_violation:
      output = with_wrong_first_member(output);
      break;
    case Fault::empty:
      answer = {};
      break;
    case Fault::malformed_call:
      answer = {.finish = Finish::malformed_call};
      break;
    case Fault::refusal:
      answer = {.text = "I cannot help with that.", .finish = Finish::refused};
      break;
    default:
      break;
  }
}

// Thinking is spent first, as it is at the real providers.
void spend_tokens(Answer& answer, std::int64_t thinking, std::int64_t limit) {
  answer.thinking_tokens = std::min(std::max(thinking, tokens_in(answer.reasoning)), limit);
  keep_bytes(answer.reasoning, static_cast<std::size_t>(limit * bytes_per_token));
  const auto spend = [&](std::string& output) {
    const std::int64_t left = limit - answer.thinking_tokens - answer.output_tokens;
    if (tokens_in(output) > left) answer.finish = Finish::length;
    keep_bytes(output, static_cast<std::size_t>(left * bytes_per_token));
    answer.output_tokens += tokens_in(output);
  };
  spend(answer.text);
  for (ToolCall& call : answer.calls) spend(call.arguments);
}

}  // namespace

std::vector<std::string_view> pieces_of(std::string_view text, std::size_t characters) {
  std::vector<std::string_view> pieces;
  for (; !text.empty(); text.remove_prefix(pieces.back().size())) {
    pieces.push_back(first_characters(text, characters));
  }
  return pieces;
}

Answer compose(const Ask& ask, const ScriptedCall& step) {
  Answer answer{.text = step.text.value_or(""), .reasoning = step.reasoning, .calls = step.calls};
  if (!step.text && step.calls.empty()) {
    if (ask.forced_tool.empty()) {
      answer.text = good_output(ask);
    } else {
      answer.calls.push_back({ask.forced_tool, good_output(ask)});
    }
  }
  spoil(answer, answer.calls.empty() ? answer.text : answer.calls.back().arguments, step.fault);
  const std::int64_t limit =
      std::clamp<std::int64_t>(ask.limit.value_or(models_own_limit), 0, models_own_limit);
  spend_tokens(answer, step.thinking_tokens, limit);
  answer.input_tokens = tokens_in(ask.prompt);
  answer.finish_word = step.finish;
  return answer;
}

}  // namespace backstop::simulator
