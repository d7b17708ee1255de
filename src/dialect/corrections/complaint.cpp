#include "dialect/corrections/complaint.hpp"

#include <algorithm>

#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

constexpr std::size_t nowhere = std::string::npos;

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }
bool is_in_word(char c) {
  return (c >= 'a' && c <= 'z') || is_decimal_digit(c) || c == '_' || c == '-' || c == '/';
}

std::string_view take_phrase(std::string_view& phrases) {
  const std::string_view phrase = phrases.substr(0, phrases.find('|'));
  phrases.remove_prefix(std::min(phrase.size() + 1, phrases.size()));
  return phrase;
}

// Erases from the end of each `start` up to the next `end`.
void erase_between(std::string& text, std::string_view start, std::string_view end) {
  for (std::size_t at = text.find(start); at != nowhere; at = text.find(start, at + 1)) {
    at += start.size();
    text.erase(at, text.find(end, at) - at);
  }
}

}  // namespace

Complaint::Complaint(const Failure& failure) : text_(to_lower(failure.detail)) {
  // Providers differ in how they quote, and one may quote another.
  std::erase(text_, '\\');
  std::ranges::replace_if(text_, [](char c) { return c == '"' || c == '`'; }, '\'');
  for (const std::string_view callers_name :
       {"function '", "tool '", "for response_format '", "schema '", "file '", "named '", "mime type '"}) {
    erase_between(text_, callers_name, "'");
  }
  erase_between(text_, "'input':", "{'type'");  // where Pydantic repeats the value that it refused
  text_ += to_lower(concat({" ", failure.param, " ", failure.code}));
}

std::size_t Complaint::end_of(std::string_view phrase, std::size_t from) const {
  const bool goes_on = phrase.ends_with('*');
  if (goes_on) phrase.remove_suffix(1);
  for (std::size_t at = text_.find(phrase, from); at != nowhere; at = text_.find(phrase, at + 1)) {
    const std::size_t end = at + phrase.size();
    const bool starts_word = at == 0 || !is_in_word(phrase.front()) || !is_in_word(text_[at - 1]);
    const bool ends_word = goes_on || !is_in_word(phrase.back()) || !is_in_word(text_[end]);
    if (starts_word && ends_word) return end;
  }
  return nowhere;
}

bool Complaint::says(std::string_view phrases) const {
  while (!phrases.empty()) {
    if (end_of(take_phrase(phrases), 0) != nowhere) return true;
  }
  return false;
}

std::optional<std::int64_t> Complaint::number_after(std::string_view phrases) const {
  while (!phrases.empty()) {
    const std::string_view phrase = take_phrase(phrases);
    for (std::size_t end = end_of(phrase, 0); end != nowhere; end = end_of(phrase, end)) {
      std::string digits;
      for (std::size_t at = text_.find_first_not_of(" '", end); at < text_.size(); ++at) {
        const bool groups_thousands = text_[at] == ',' && at + 3 < text_.size() &&
                                      std::ranges::all_of(text_.substr(at + 1, 3), is_decimal_digit);
        if (is_decimal_digit(text_[at])) {
          digits += text_[at];
        } else if (!groups_thousands) {
          break;
        }
      }
      if (const auto number = parse_integer(digits)) return number;
    }
  }
  return std::nullopt;
}

}  // namespace backstop::dialect
