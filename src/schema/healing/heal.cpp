#include "schema/healing/heal.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "backstop/core/json.hpp"
#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
constexpr std::string_view json_spaces = " \t\r\n";

// Escapes control characters in strings and drops a comma between a value and a closing bracket.
std::string respelled(std::string_view text) {
  std::string out;
  out.reserve(text.size() + json::padding);
  bool in_string = false;
  char previous = '[';  // the last character that was not white space
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (in_string && static_cast<unsigned char>(c) < 0x20) {
      out += c == '\n'   ? "\\n"
             : c == '\t' ? "\\t"
             : c == '\r' ? "\\r"
                         : fmt::format("\\u{:04x}", static_cast<int>(c));
      continue;
    }
    if (!in_string && c == ',' && previous != '[' && previous != '{' && previous != ',') {
      const std::size_t next = text.find_first_not_of(json_spaces, at + 1);
      if (next != nowhere && (text[next] == '}' || text[next] == ']')) continue;
    }
    out += c;
    if (in_string && c == '\\' && at + 1 < text.size()) {
      out += text[++at];
    } else if (c == '"') {
      in_string = !in_string;
    }
    if (json_spaces.find(c) == nowhere) previous = c;
  }
  return out;
}

std::optional<std::string> as_json(std::string_view text) {
  json::Document document;
  if (!document.adopt(respelled(trim(text)))) return std::nullopt;
  return document.release_text();
}

// Nothing if a block is never closed: all that follows is still thought.
std::optional<std::string_view> after_thinking(std::string_view text) {
  constexpr std::array<std::string_view, 4> tags{"think>", "thinking>", "thought>", "reasoning>"};
  for (text = trim(text); text.starts_with('<'); text = trim(text)) {
    const auto* tag =
        std::ranges::find_if(tags, [&](std::string_view name) { return text.substr(1).starts_with(name); });
    if (tag == tags.end()) break;
    const std::size_t close = text.find(fmt::format("</{}", *tag));
    if (close == nowhere) return std::nullopt;
    text.remove_prefix(close + 2 + tag->size());
  }
  // Some chat templates write the opening tag themselves. A line break shows that this one is not in a
  // string.
  const std::size_t close = text.find("</think>\n");
  if (close != nowhere && text.find_first_of("{[\"`") != 0) text = trim(text.substr(close + 8));
  if (text.find_first_of("{[\"`") != 0 && contains(text.substr(0, text.find_first_of("{[")), "<think"))
    return std::nullopt;
  return text;
}

// The inside of the first code fence, if there is no second.
std::optional<std::string_view> only_fence(std::string_view text) {
  const std::size_t open = text.find("```");
  const std::size_t line_end = text.find('\n', open);
  const std::size_t close = text.find("```", line_end);
  if (close == nowhere || text.find("```", close + 3) != nowhere) return std::nullopt;
  return text.substr(line_end, close - line_end);
}

// Just past the bracket that closes the one at `open`.
std::size_t end_of_brackets(std::string_view text, std::size_t open) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t at = open; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') in_string = !in_string;
    if (in_string) {
      at += c == '\\' ? 1 : 0;
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if ((c == '}' || c == ']') && --depth == 0) {
      return at + 1;
    }
  }
  return nowhere;
}

// Brackets that belong to the prose: {name}, [a link], or a citation such as [1] or [2, 3] within a line.
bool is_prose(std::string_view before, std::string_view span, std::string_view after) {
  const std::string_view inside = trim(span.substr(1, span.size() - 2));
  if (inside.empty() || inside.find_first_of("\"{[:") != nowhere || inside.starts_with('\'')) return false;
  const std::string_view line_after = trim(after.substr(0, after.find('\n')));
  const bool mid_sentence = line_after.size() > 1 && !line_after.starts_with('`');
  if (inside.find_first_not_of(mid_sentence ? "0123456789, " : "0123456789") != nowhere)
    return !as_json(span);
  const std::string_view line_before = trim(before.substr(before.rfind('\n') + 1));
  const bool alone = line_before.empty() && line_after.empty();
  return !alone && !line_before.ends_with(':') && !line_before.starts_with("```");
}

// Whether what stands around a value shows it to be a member or an item of something larger.
bool is_fragment(std::string_view before, std::string_view after) {
  before = trim(before);
  after = trim(after);
  if (before.ends_with(':') && trim(before.substr(0, before.size() - 1)).ends_with('"')) return true;
  if (before.ends_with(',') && before.size() > 1 &&
      contains("\"0123456789", before.substr(before.size() - 2, 1)))
    return true;
  if (after.starts_with('"') || after.starts_with(':')) return true;
  if (!after.starts_with(',')) return false;
  after = trim(after.substr(1));
  return after.empty() || contains("\"{[.-0123456789", after.substr(0, 1));
}

}  // namespace

std::optional<std::string> heal(std::string_view output) {
  if (output.starts_with("\xEF\xBB\xBF")) output.remove_prefix(3);
  const std::optional<std::string_view> answer = after_thinking(output);
  if (!answer) return std::nullopt;
  const std::string_view text = *answer;
  if (auto whole = as_json(text)) return whole;
  if (text.starts_with('"')) return std::nullopt;  // a string that is cut off, whatever it holds

  const std::optional<std::string_view> fenced = only_fence(text);
  const std::size_t fence = text.find("```");
  const std::size_t first_line = text.find('\n', fence);
  if (first_line != nowhere && fence < text.find_first_of("{[") &&
      trim(text.substr(first_line)).starts_with('"') && text.find_first_of("{[") > first_line) {
    return fenced ? as_json(*fenced) : std::nullopt;
  }

  std::optional<std::string> found;
  std::size_t prose_start = 0;
  for (std::size_t open = 0; (open = text.find_first_of("{[]}", prose_start)) != nowhere;) {
    const std::size_t end = text[open] == '{' || text[open] == '[' ? end_of_brackets(text, open) : nowhere;
    if (end == nowhere) return std::nullopt;
    const std::string_view before = text.substr(prose_start, open - prose_start);
    const std::string_view span = text.substr(open, end - open);
    const std::string_view after = text.substr(end, text.find_first_of("{[", end) - end + 1);
    prose_start = end;
    if (is_prose(before, span, after)) continue;
    std::optional<std::string> value = as_json(span);
    if (!value || is_fragment(before, after) || (found && found != value)) return std::nullopt;
    found = std::move(value);
  }
  std::optional<std::string> in_fence = fenced ? as_json(*fenced) : std::nullopt;
  if (found && in_fence && found != in_fence) return std::nullopt;
  return found ? found : in_fence;
}

}  // namespace backstop::schema
