#include "source_text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::config {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view marker = "\uE000";  // stands on both sides of a reference's number
constexpr std::string_view byte_order_mark = "\uFEFF";
constexpr std::string_view no_break_space = "\u00A0";

// The parser misreads these, or blames something else.
void refuse_invisible_slips(std::string_view text) {
  const bool is_json = trim(text).starts_with('{');
  for (int number = 1; !text.empty(); ++number) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    const auto is_control = [](unsigned char c) { return c < ' ' && c != '\t'; };
    if (std::ranges::any_of(line, is_control) || contains(line, marker)) {
      throw Mistake{number, {}, "this line holds a control character; the file must be plain text"};
    }
    if (trim(line).empty() || trim(line).starts_with('#')) continue;
    if (line.starts_with("```")) throw Mistake{number, {}, "this line is a Markdown fence; remove it"};
    if (!is_json && contains(line.substr(0, line.find_first_not_of(" \t")), "\t")) {
      throw Mistake{number, {}, "this line is indented with a tab; YAML needs spaces"};
    }
    if (contains(line.substr(0, line.find(" #")), no_break_space)) {
      throw Mistake{number, {}, "this line holds a no-break space (U+00A0); type an ordinary one"};
    }
  }
}

// The length of the ${NAME}, ${NAME:-default} or $${ that `text` starts with, or 0.
std::size_t reference_length(std::string_view text) {
  if (text.starts_with("$${")) return 3;
  if (!text.starts_with("${")) return 0;
  constexpr std::string_view name_characters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
  std::size_t end = text.find_first_not_of(name_characters, 2);
  if (end == 2 || end == std::string_view::npos) return 0;
  if (text.substr(end).starts_with(":-")) end = text.find_first_of("{}\n\"'", end);
  return end != std::string_view::npos && text[end] == '}' ? end + 1 : 0;
}

// `text` with each ${NAME}, ${NAME:-default} and $${ replaced by what `replace` gives for it.
template <class Replace>
std::string replace_references(std::string_view text, Replace replace) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = reference_length(text);
    result += length == 0 ? std::string(1, text.front()) : replace(text.substr(0, length));
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

}  // namespace

SourceText::SourceText(std::string_view bytes) {
  // UTF-16 and UTF-32 have zero bytes, and only the YAML parser can read them.
  if (contains(bytes.substr(0, 4), "\0"sv)) {
    masked_ = bytes;
    return;
  }
  std::string text(bytes);
  replace_all(text, byte_order_mark, "");  // files that were joined have one in the middle
  replace_all(text, "\r\n", "\n");
  replace_all(text, "\r", "\n");
  refuse_invisible_slips(text);

  masked_ = replace_references(text, [this](std::string_view reference) {
    references_.emplace_back(reference);
    return fmt::format("{0}{1}{0}", marker, references_.size() - 1);
  });
}

std::string SourceText::spelling(std::string_view scalar) const {
  std::string result;
  for (std::size_t start = scalar.find(marker); start != std::string_view::npos;
       start = scalar.find(marker)) {
    result += scalar.substr(0, start);
    scalar.remove_prefix(start + marker.size());
    const std::size_t end = scalar.find(marker);
    const auto number = static_cast<std::size_t>(parse_integer(scalar.substr(0, end)).value_or(-1));
    if (end == std::string_view::npos || number >= references_.size()) continue;
    result += references_[number];
    scalar.remove_prefix(end + marker.size());
  }
  return result += scalar;
}

std::string expand_variables(std::string_view scalar, const Environment& environment, const Node& place) {
  if (contains(replace_references(scalar, [](std::string_view) { return std::string(" "); }), "${")) {
    refuse(place, "a variable is written ${NAME} or ${NAME:-default}; for the characters ${ write $${");
  }
  return replace_references(scalar, [&](std::string_view reference) -> std::string {
    if (reference == "$${") return "${";
    const std::string_view inside = reference.substr(2, reference.size() - 3);
    const std::string_view name = inside.substr(0, inside.find(':'));
    std::string value = variable(environment, name);
    if (!value.empty()) return value;
    if (name != inside) return std::string(inside.substr(name.size() + 2));
    refuse(place, fmt::format("the environment variable {0} is {1}; set it, or write ${{{0}:-default}}", name,
                              environment(name) ? "empty" : "not set"));
  });
}

}  // namespace backstop::config
