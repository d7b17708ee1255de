#include <algorithm>
#include <cctype>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/inspect/call_markup.hpp"
#include "backstop/schema/check.hpp"
#include "inspect/markup_reader.hpp"

namespace backstop::inspect {
namespace {

using Token = MarkupReader::Token;

// `text` as JSON, healed if it needs that.
std::optional<std::string> as_json(std::string_view text) {
  schema::Verdict verdict = schema::check(text, nullptr, nullptr);
  if (verdict.status != schema::Verdict::Status::valid) return std::nullopt;
  return std::move(verdict.replacement).value_or(std::string(text));
}

// A string or a constant as Python writes it, in JSON.
std::string json_of_token(std::string_view token) {
  if (token == "True" || token == "False") return to_lower(token);
  if (token == "None") return "null";
  if (token.size() < 2 || (token.front() != '\'' && token.front() != '"')) return std::string(token);
  std::string text = "\"";
  for (std::size_t at = 1; at + 1 < token.size(); ++at) {
    const bool is_escape = token[at] == '\\';
    if (is_escape) ++at;
    if (is_escape ? token[at] != '\'' : token[at] == '"') text += '\\';
    text += token[at];
  }
  return text + '"';
}

// From {a=1, b:'x'} to {"a":1, "b":"x"}. JSON stays as it is.
std::string json_of_literal(std::string_view text) {
  const auto is_in_key = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  std::string object;
  while (!text.empty()) {
    const std::string_view word(text.begin(), std::ranges::find_if_not(text, is_in_key));
    const std::size_t next = text.find_first_not_of(' ', word.size());
    if (!word.empty() && next != std::string_view::npos && (text[next] == '=' || text[next] == ':')) {
      object.append(json::quote(word)) += ':';
      text.remove_prefix(next + 1);
      continue;
    }
    const bool is_string = text.front() == '"' || text.front() == '\'';
    const std::string_view token =
        text.substr(0, is_string ? quoted_size(text) : std::max<std::size_t>(word.size(), 1));
    object += json_of_token(token);
    text.remove_prefix(token.size());
  }
  return object;
}

// Gemma and Gemini put a token of their own around a string.
std::string with_plain_quotes(std::string text) {
  // In any other markup, these tokens are part of an argument.
  if (!text.starts_with("call:") && !text.starts_with("<|tool_call>call:")) return text;
  constexpr std::string_view mark = "<|\"|>";
  for (const std::string_view other : {"<ctrl46>", "<escape>"}) replace_all(text, other, mark);
  std::string plain;
  std::string_view rest = text;
  for (bool is_string = false;; is_string = !is_string) {
    const std::size_t end = rest.find(mark);
    plain += is_string ? json::quote(rest.substr(0, end)) : rest.substr(0, end);
    if (end == std::string_view::npos) return plain;
    rest.remove_prefix(end + mark.size());
  }
}

bool allows_string(json::Value schema) {
  const auto is_string = [](json::Value type) { return equals_ignoring_case(type.str(), "string"); };
  return is_string(schema["type"]) || std::ranges::any_of(schema["type"], is_string) ||
         std::ranges::any_of(schema["anyOf"], allows_string);
}

struct ParsedMarkup {
  enum class Ending { clean, prose, broken };
  Ending ending = Ending::broken;
  std::vector<dialect::Part> calls;
  bool names_a_tool = false;
  bool has_arguments = false;  // or at least their start
  std::size_t unread = 0;      // bytes at the end
};

class CallParser {
 public:
  CallParser(std::string_view markup, const Expectation& expectation)
      : reader_(markup, expectation), expectation_(expectation), text_(markup) {}

  ParsedMarkup parse() && {
    Token token = reader_.next();
    while (read(token)) token = reader_.next();
    if (token == Token::prose) parsed_.ending = ParsedMarkup::Ending::prose;
    if (token == Token::end && close_call()) parsed_.ending = ParsedMarkup::Ending::clean;
    parsed_.unread = reader_.rest().size();
    return std::move(parsed_);
  }

 private:
  bool read(Token token) {
    if (token == Token::name) return read_name();
    if (token == Token::object) return read_object();
    return token == Token::parameter && read_parameter();
  }

  void add_call(std::string_view name, std::string arguments) {
    parsed_.calls.push_back(
        {.kind = dialect::PartKind::call, .text = std::move(arguments), .name = std::string(name)});
  }

  // A call without JSON arguments needs a closing tag, or more parameters may have been lost.
  bool close_call() {
    if (!open_tool_) return true;
    const std::string_view tail(read_up_to_, reader_.rest().data());
    add_call(*std::exchange(open_tool_, {}), "{" + std::exchange(members_, {}) + "}");
    return contains(tail, "</");
  }

  bool end_call_with(std::string_view arguments) {
    auto object = as_json(json_of_literal(arguments));
    if (object) add_call(*std::exchange(open_tool_, {}), std::move(*object));
    return object.has_value() && members_.empty();
  }

  bool read_name() {
    parsed_.names_a_tool = true;
    if (!close_call()) return false;
    open_tool_ = reader_.name();
    const std::string_view rest = reader_.rest();
    read_up_to_ = rest.data();
    if (!rest.starts_with('(')) return true;
    parsed_.has_arguments = true;
    const std::size_t size = bracketed_size(rest, "\"'");
    if (size == 0) return false;
    reader_.skip(size);
    const std::string_view inside = trim(rest.substr(1, size - 2));
    return end_call_with(inside.starts_with('{') ? std::string(inside) : "{" + std::string(inside) + "}");
  }

  bool read_object() {
    const std::size_t size = bracketed_size(reader_.rest());
    const std::string_view object = reader_.rest().substr(0, size);
    reader_.skip(size);
    if (open_tool_) {
      parsed_.has_arguments = true;
      return size > 0 && end_call_with(object);
    }

    json::Document document;
    const auto healed = as_json(object);
    if (!healed || !document.parse(*healed)) {
      parsed_.names_a_tool = parsed_.names_a_tool || mentions_a_tool();
      return false;
    }
    // Calls can be wrapped, as in {"tool_calls": [...]}.
    const json::Value root = document.root();
    const json::Value only = root.size() == 1 ? *root.begin() : json::Value();
    if (only.is_array()) return std::ranges::all_of(only, [&](json::Value call) { return read_call(call); });
    return read_call(only.is_object() ? only : root);
  }

  bool read_call(json::Value call) {
    if (call["function"].is_object()) call = call["function"];
    std::string_view name;
    json::Value arguments;
    bool has_other_members = false;
    for (const json::Value member : call) {
      const std::string_view key = member.key();
      if (key == "name" || key == "tool" || key == "function" || key.ends_with("_name")) {
        name = member.str();
      } else if (key == "arguments" || key == "parameters" || key == "args" || key == "input") {
        arguments = member;
      } else if (key != "type" && key != "id" && !key.ends_with("_id")) {
        has_other_members = true;
      }
    }
    if (constexpr std::string_view space = "functions."; name.starts_with(space))
      name.remove_prefix(space.size());
    if (!expectation_.tool_sent_as(name)) return false;
    parsed_.names_a_tool = true;
    parsed_.has_arguments = parsed_.has_arguments || arguments;
    add_call(name, std::string(arguments.is_string() ? arguments.str() : arguments.raw()));
    return !has_other_members;
  }

  // <parameter=k>v</parameter>, <parameter name="k">v</parameter> or
  // <arg_key>k</arg_key><arg_value>v</arg_value>
  bool read_parameter() {
    std::string_view rest = reader_.rest();
    const auto take_until = [&rest](std::string_view mark) {
      const std::string_view taken = rest.substr(0, rest.find(mark));
      rest.remove_prefix(std::min(rest.size(), taken.size() + mark.size()));
      return taken;
    };
    const std::string_view before(text_.data(), rest.data());
    // The closing tag has the same prefix as the opening one.
    const std::string prefix(before.substr(before.rfind('<') + 1));
    std::string closing = "</" + prefix + "parameter>";
    const std::string_view tag = take_until(">");
    std::string_view key = tag.substr(std::min(tag.find('='), tag.size() - 1) + 1);
    if (key.starts_with('"')) key = key.substr(1, key.find('"', 1) - 1);
    if (tag == "arg_key") {
      key = take_until("</" + prefix + "arg_key>");
      take_until("arg_value>");
      closing = "</" + prefix + "arg_value>";
    }
    if (!open_tool_ || key.empty() || !contains(rest, closing)) return false;
    std::string_view value = take_until(closing);
    if (value.size() > 1 && value.starts_with('\n') && value.ends_with('\n'))
      value = value.substr(1, value.size() - 2);
    parsed_.has_arguments = true;
    add_member(trim(key), value, contains(tag, "string=\"true\""));
    reader_.skip(reader_.rest().size() - rest.size());
    read_up_to_ = rest.data();
    return true;
  }

  // Tags do not tell 3 from "3", so the tool's schema does.
  void add_member(std::string_view key, std::string_view value, bool is_string) {
    const std::size_t tool = expectation_.tool_sent_as(*open_tool_).value_or(0);
    const json::Value schema = expectation_.request->tools[tool].parameters.schema["properties"][key];
    json::Document document;
    const bool is_json = !is_string && !allows_string(schema) && document.parse(value);
    if (!members_.empty()) members_ += ',';
    members_.append(json::quote(key))
        .append(":")
        .append(is_json ? std::string(trim(value)) : json::quote(value));
  }

  bool mentions_a_tool() const {
    return std::ranges::any_of(expectation_.request->tools, [&](const dialect::ToolView& tool) {
      return contains(text_, json::quote(tool.name));
    });
  }

  MarkupReader reader_;
  const Expectation& expectation_;
  std::string_view text_;
  ParsedMarkup parsed_;
  std::optional<std::string_view> open_tool_;  // named, with its arguments still to come
  std::string members_;
  const char* read_up_to_ = nullptr;  // the end of the open call's name or last parameter
};

std::string_view last_line_of(std::string_view text) { return trim(text.substr(text.rfind('\n') + 1)); }

// Whether the text before some markup presents it, as in "Qwen writes:", and does not announce an action.
bool presents_an_example(std::string_view before) {
  const std::string line = to_lower(last_line_of(trim(before)));
  const auto announcements = {"let me", "let's", "i'll", "i’ll", "i will", "i'm ", "i am ", "i need", "now "};
  return line.ends_with(':') &&
         std::ranges::none_of(announcements, [&](std::string_view words) { return contains(line, words); });
}

// Without tags, only the exact shape of a call is one. Anything else is data or prose about a tool.
bool has_shape_of_call(std::string_view before, std::string_view markup, const ParsedMarkup& parsed) {
  const auto begins_with = [markup](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts,
                               [markup](std::string_view start) { return markup.starts_with(start); });
  };
  if (begins_with({"<", "[TOOL_", "```tool_", "```python", "to=", "commentary", "assistant"})) return true;
  if (!parsed.has_arguments) return false;
  if (begins_with({"tool_code", "print(", "default_api", "call:", "[Tool ", "[Call"})) return true;
  return parsed.ending == ParsedMarkup::Ending::clean &&
         (markup.ends_with('>') || !presents_an_example(before));
}

enum class Meaning { talk, doubtful, calls };

Meaning meaning_of(std::string_view before, std::string_view markup, const ParsedMarkup& parsed) {
  if (!parsed.names_a_tool || !has_shape_of_call(before, trim(markup), parsed)) return Meaning::talk;
  const std::string_view line = last_line_of(before);
  const bool is_in_sentence = !line.empty() && (before.ends_with(' ') || before.ends_with('(')) &&
                              !contains(".!?", line.substr(line.size() - 1));
  if (parsed.ending == ParsedMarkup::Ending::prose && (is_in_sentence || presents_an_example(before))) {
    return Meaning::talk;
  }
  return parsed.ending == ParsedMarkup::Ending::clean && !is_in_sentence ? Meaning::calls : Meaning::doubtful;
}

}  // namespace

std::optional<CallsInText> find_calls_in(std::string_view text, const Expectation& expectation) {
  // Each reading can take in all the rest of the text. One with more examples than this is about markup.
  constexpr int most_examples = 8;
  std::size_t from = 0;
  for (int example = 0; example <= most_examples; ++example) {
    CallMarkupWatch watch(expectation);
    watch.feed(text.substr(from));
    const std::optional<std::size_t> found = watch.start();
    if (!found) break;
    const std::size_t start = from + *found;
    std::string markup = with_plain_quotes(std::string(text.substr(start)));
    if (markup.starts_with(unparsed_reasoning)) markup.erase(0, markup.find("<|end|>"));
    ParsedMarkup parsed = CallParser(markup, expectation).parse();
    const Meaning meaning = meaning_of(text.substr(0, start), markup, parsed);
    if (meaning == Meaning::calls) return CallsInText{.start = start, .calls = std::move(parsed.calls)};
    if (meaning == Meaning::doubtful) return CallsInText{.start = start};
    from = text.size() - std::min(parsed.unread, text.size() - start - 1);
  }
  return std::nullopt;
}

}  // namespace backstop::inspect
