#include "inspect/markup_reader.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "backstop/core/text.hpp"

namespace backstop::inspect {
namespace {

constexpr std::string_view markup_words =
    " action analysis api arg args argument arguments assistant assistantcommentary begin call called calling"
    " calls channel code commentary constrain default dsml end eom eot function functions functools id im"
    " invoke json message name open parameters print python recipient request section sep start tag to tool"
    " toolcall tools toolscall type use uses xml ";

bool is_word_character(char character) { return std::isalnum(static_cast<unsigned char>(character)) != 0; }

// The size of the mark or white space that `text` begins with, or 0.
std::size_t mark_size(std::string_view text) {
  // DeepSeek's full-width bar and low block.
  if (text.starts_with("\xEF\xBD\x9C") || text.starts_with("\xE2\x96\x81")) return 3;
  // A full stop at the end of a word ends a sentence.
  if (text.starts_with('.')) return text.size() > 1 && (is_word_character(text[1]) || text[1] == '_') ? 1 : 0;
  return contains(" \t\r\n<>|/:=\"',;[]()`_", text.substr(0, 1)) ? 1 : 0;
}

// The size of the `": "call_1"` that `text` begins with, or 0.
std::size_t member_value_size(std::string_view text) {
  if (!text.starts_with("\":")) return 0;
  const std::size_t value = text.find_first_not_of(' ', 2);
  return value != std::string_view::npos && text[value] == '"' ? value + quoted_size(text.substr(value)) : 0;
}

}  // namespace

bool MarkupReader::take_name() {
  // A tool can be called `message` or `call`, which in these places are markup.
  if (at_ > 0 && (contains("<|/_\x81\x9C", text_.substr(at_ - 1, 1)))) return false;
  constexpr std::size_t longest_name = 256;
  const std::string_view text = rest().substr(0, longest_name);
  const auto is_in_name = [](char each) { return is_word_character(each) || contains("_-.:/", {&each, 1}); };
  std::string_view name(text.begin(), std::ranges::find_if_not(text, is_in_name));
  // A name may hold a dot or a colon, and may also be followed by one, as in "search:0".
  while (!expectation_.tool_sent_as(name)) {
    const std::size_t cut = name.find_last_of(".:/");
    if (cut == std::string_view::npos) return false;
    name = name.substr(0, cut);
  }
  name_ = name;
  at_ += name.size();
  return true;
}

MarkupReader::Token MarkupReader::next() {
  while (at_ < text_.size()) {
    const std::string_view text = rest();
    if (text.starts_with('{')) return Token::object;
    if ((is_word_character(text.front()) || text.front() == '_') && take_name()) return Token::name;
    if (const std::size_t size = mark_size(text)) {
      at_ += size;
      continue;
    }
    const std::string word = to_lower({text.begin(), std::ranges::find_if_not(text, is_word_character)});
    if (word == "parameter" || text.starts_with("arg_key>")) return Token::parameter;
    const std::string_view before = text_.substr(0, at_);
    const bool is_vendor = (before.ends_with('<') || before.ends_with("</")) && vendor_size(text) > 0;
    if (!is_vendor && !parse_integer(word) && !contains(markup_words, " " + word + " ")) return Token::prose;
    at_ += word.size();
    if (word == "id") at_ += member_value_size(rest());
  }
  return Token::end;
}

std::size_t vendor_size(std::string_view tag) {
  const auto end = std::ranges::find_if_not(tag, is_word_character);
  const bool has_vendor = end != tag.begin() && end != tag.end() && (*end == ':' || *end == '_');
  return has_vendor ? static_cast<std::size_t>(end - tag.begin()) + 1 : 0;
}

std::size_t quoted_size(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != text.front()) at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::size_t bracketed_size(std::string_view text, std::string_view quotes) {
  std::size_t depth = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    if (quotes.find(character) != std::string_view::npos) {
      at += quoted_size(text.substr(at)) - 1;
    } else if (character == '{' || character == '[' || character == '(') {
      ++depth;
    } else if ((character == '}' || character == ']' || character == ')') && --depth == 0) {
      return at + 1;
    }
  }
  return 0;
}

}  // namespace backstop::inspect
