#include "backstop/inspect/call_markup.hpp"

#include <algorithm>
#include <array>
#include <cctype>

#include "backstop/core/text.hpp"
#include "inspect/markup_reader.hpp"

namespace backstop::inspect {
namespace {

// How the markup of a call begins.
constexpr auto openers = std::to_array<std::string_view>({
    "<tool",       // Hermes, Qwen, GLM
    "<TOOLCALL>",  // Nemotron
    "<function",   // Qwen Coder, Llama, Claude
    "<invoke",     // Claude
    "<minimax:",
    "<seed:",
    "<|",             // gpt-oss, Kimi, Llama, Gemma, Granite
    "<\xEF\xBD\x9C",  // DeepSeek
    "[TOOL_CALL",     // Mistral
                      // gpt-oss without its special tokens
    "to=functions.",
    "commentary to=",
    "assistantcommentary to=",
    // Gemini
    "```tool_",
    "```python\nprint(default_api",
    "tool_code",
    "print(default_api",
    "default_api",
    "call:",
});

// A call that is nothing but JSON counts only as the whole text, and so does one in a fence.
constexpr auto openers_of_whole_text = std::to_array<std::string_view>({"{", "[", "```"});

// A name comes within this many bytes of an opener.
constexpr std::size_t longest_opening = 400;

constexpr std::array<bool, 256> first_bytes_of_openers = [] {
  std::array<bool, 256> table{};
  for (const std::string_view opener : openers) table[static_cast<unsigned char>(opener.front())] = true;
  return table;
}();

// Whether a word, or a mark of several bytes, may be cut in two at the end of the text.
bool is_cut_short(std::string_view rest) { return rest.find_first_of(" \n<>\"({") == std::string_view::npos; }

}  // namespace

CallMarkupWatch::Match CallMarkupWatch::match_at(std::string_view rest) const {
  const auto opens = [&](std::string_view opener) {
    return opener.starts_with(rest.substr(0, opener.size()));
  };
  const bool is_whole = blank_ && std::ranges::any_of(openers_of_whole_text, opens);
  if (!is_whole && std::ranges::none_of(openers, opens)) return Match::no;

  if (blank_ && rest.starts_with(unparsed_reasoning)) return Match::yes;

  using Token = MarkupReader::Token;
  const Match so_far = rest.size() < longest_opening ? Match::undecided : Match::no;
  MarkupReader reader(rest.substr(0, longest_opening), *expectation_);
  Token token = reader.next();
  if (token == Token::object) {
    reader.skip(1);
    // The name can come after the arguments, and then only the whole can tell.
    if (trim(reader.rest()).starts_with("\"arguments\"")) return Match::yes;
    token = reader.next();
    if (token == Token::object) {  // {"type": "function", "function": {"name": ...
      reader.skip(1);
      token = reader.next();
    }
  } else if (is_whole && token == Token::name && std::ranges::none_of(openers, opens)) {
    // A link, a list or a line of code can begin with a tool's name.
    const std::string_view before(rest.data(), reader.rest().data());
    if (!contains(before, "<") && !contains(before, "default_api")) return Match::no;
  }
  if (token == Token::name) return reader.rest().empty() ? so_far : Match::yes;
  return token == Token::end || is_cut_short(reader.rest()) ? so_far : Match::no;
}

void CallMarkupWatch::pass(char character) {
  if (character == '`') {
    ++backticks_;
  } else if (const std::size_t run = std::exchange(backticks_, 0); run > 0) {
    if (code_opened_by_ == 0) {
      code_opened_by_ = run;
    } else if (run >= code_opened_by_) {
      code_opened_by_ = 0;
    }
  }
  // Only a fence goes on past its line.
  if (character == '\n' && code_opened_by_ < 3) code_opened_by_ = 0;
  blank_ = blank_ && std::isspace(static_cast<unsigned char>(character)) != 0;
  previous_ = character;
}

bool CallMarkupWatch::feed(std::string_view piece) {
  if (found_) return true;
  std::string_view text = piece;
  if (!waiting_.empty()) text = waiting_ += piece;
  std::size_t at = 0;
  for (; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    if ((blank_ || first_bytes_of_openers[byte]) && may_open_with(byte)) {
      const Match match = match_at(text.substr(at));
      found_ = match == Match::yes;
      if (match != Match::no) break;
    }
    pass(text[at]);
  }
  passed_ += at;
  waiting_ = found_ ? std::string() : std::string(text.substr(at));
  return found_ || !waiting_.empty();
}

bool CallMarkupWatch::may_open_with(unsigned char byte) const {
  const bool is_in_word = std::isalpha(byte) != 0 && std::isalnum(static_cast<unsigned char>(previous_)) != 0;
  const bool is_quoted = previous_ == '`' || previous_ == '"' || previous_ == '\'';
  return !is_in_word && !is_quoted && code_opened_by_ == 0;
}

}  // namespace backstop::inspect
