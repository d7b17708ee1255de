#include "schema/healing/latex.hpp"

#include <algorithm>
#include <vector>

#include "backstop/core/text.hpp"
#include "schema/budget.hpp"
#include "schema/word_list.hpp"

namespace backstop::schema {
namespace {

// What follows the control character in these is no word, so they are commands wherever they stand.
constexpr WordList unmistakable_commands{
    "backslash bar because begin beta bf big bigcap bigcup bigg bigl bigoplus bigr binom bm bmod boldsymbol "
    "bot boxed breve bullet fbox flat footnote forall frac nabla neq newcommand nexists ngeq nleq noindent "
    "nonumber notin nsubseteq rangle rbrace rceil rfloor rightarrow rightharpoonup rightleftharpoons rvert "
    "textbf textit textrm textsf textstyle texttt tfrac therefore theta tilde times triangle"};
// These may as well be a tab or a line break before a word, so they are commands only within mathematics.
constexpr WordList ambiguous_commands{
    "ne neg newline ni nmid not nu rho right rm tag tan tanh tau text to top"};

bool is_ascii_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

std::string_view leading_letters(std::string_view text) {
  return {text.begin(), std::ranges::find_if_not(text, is_ascii_letter)};
}

// `after` follows a backslash.
bool is_json_escape(std::string_view after) {
  if (!after.starts_with('u')) return after.empty() || contains("\"\\/bfnrt", after.substr(0, 1));
  return after.size() >= 5 && after.substr(1, 4).find_first_not_of("0123456789abcdefABCDEF") == after.npos;
}

// Whether `at` is within a short $...$. Prices and shell variables are not: a formula's closing sign follows
// no space, and comes before no name or number.
bool is_between_dollars(std::string_view text, std::size_t at) {
  constexpr std::size_t reach = 120;
  const std::string_view before = text.substr(at - std::min(at, reach), std::min(at, reach));
  const std::string_view after = text.substr(at, reach);
  const std::size_t open = before.rfind('$');
  const std::size_t close = after.find('$');
  if (open == text.npos || close == text.npos || std::ranges::count(before, '$') % 2 == 0) return false;
  const char next = close + 1 < after.size() ? after[close + 1] : ' ';
  const bool opens_name = is_ascii_letter(next) || contains("0123456789{(_", {&next, 1});
  return !opens_name && !before.substr(open).starts_with("$ ") && after[close - 1] != ' ' &&
         !contains(before.substr(open), "\\n");
}

// The positions of the backslashes that begin commands in one string, as it is written in JSON.
std::vector<std::size_t> commands_in(std::string_view text) {
  std::vector<std::size_t> commands;
  std::vector<std::size_t> doubtful;
  bool escapes_properly = false;
  bool has_bad_escape = false;
  bool has_unknown_word = false;
  for (std::size_t at = text.find('\\'); at != text.npos; at = text.find('\\', at + 2)) {
    const std::string_view after = text.substr(at + 1);
    const std::string_view name = leading_letters(after);
    const std::string_view rest = after.substr(name.size());
    if (after.starts_with('\\')) {
      escapes_properly = escapes_properly || leading_letters(after.substr(1)).size() > 1;
    } else if (!is_json_escape(after)) {
      has_bad_escape = true;
      if (!after.starts_with('\'')) commands.push_back(at);
    } else if (name.size() < 2 || name[1] < 'a' || name[0] == 'u') {
      continue;
    } else if (unmistakable_commands.has(name) || (name.starts_with("text") && rest.starts_with('{'))) {
      commands.push_back(at);
    } else if (ambiguous_commands.has(name) || name[0] == 'b' || name[0] == 'f') {
      doubtful.push_back(at);
    } else {
      has_unknown_word = true;
    }
  }
  // It may be a path, such as C:\Users\tom, and then only the model knows what it meant.
  if (has_bad_escape && has_unknown_word) return {};
  // Where the model doubled its other backslashes, a single one means what JSON says.
  if (escapes_properly) return commands;
  const bool is_latex = !commands.empty();
  for (const std::size_t at : doubtful) {
    const bool stands_alone = text.size() - at == 4 && at == 0 && text[1] != 'n';  // "\rho", "\tau"
    if (is_latex || stands_alone || is_between_dollars(text, at)) commands.push_back(at);
  }
  std::ranges::sort(commands);
  return commands;
}

// `after` follows a backslash. Nearly all of a reply's escapes are line breaks and quotes, and fail this.
bool may_begin_command(std::string_view after) {
  if (after.starts_with('"') || after.starts_with('\\')) return false;
  if (after.starts_with('n') || after.starts_with('r') || after.starts_with('t')) {
    const std::string_view name = leading_letters(after);
    return unmistakable_commands.has(name) || ambiguous_commands.has(name) || name.starts_with("text");
  }
  return after.starts_with('b') || after.starts_with('f') || !is_json_escape(after);
}

// The position at which the text of the string begins in which `at` lies.
std::size_t string_start(std::string_view json, std::size_t at) {
  for (; at > 0; --at) {
    if (json[at - 1] != '"') continue;
    const std::size_t backslashes = at - 1 - (json.substr(0, at - 1).find_last_not_of('\\') + 1);
    if (backslashes % 2 == 0) break;
  }
  return at;
}

// The position of the quote that ends the string in which `at` lies.
std::size_t closing_quote(std::string_view json, std::size_t at) {
  while (at < json.size() && json[at] != '"') at += json[at] == '\\' ? 2 : 1;
  return std::min(at, json.size());
}

}  // namespace

std::optional<std::string> with_latex_escaped(std::string_view json) {
  std::string repaired;
  std::size_t copied = 0;
  for (std::size_t at = json.find('\\'); at != json.npos; at = json.find('\\', at)) {
    if (!may_begin_command(json.substr(at + 1))) {
      at += 2;
      continue;
    }
    const std::size_t start = string_start(json, at);
    at = closing_quote(json, at);
    count_work(10 * (at - start));
    for (const std::size_t command : commands_in(json.substr(start, at - start))) {
      repaired.append(json, copied, start + command - copied).push_back('\\');
      copied = start + command;
    }
  }
  if (repaired.empty()) return std::nullopt;
  return repaired.append(json, copied);
}

}  // namespace backstop::schema
