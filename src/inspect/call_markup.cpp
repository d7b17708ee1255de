#include "backstop/inspect/call_markup.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <span>

#include "backstop/core/text.hpp"
#include "inspect/markup_reader.hpp"

namespace backstop::inspect {
namespace {

// How the markup of a call begins.
constexpr auto openers = std::to_array<std::string_view>({
    "<tool",          // Hermes, Qwen, GLM
    "<TOOLCALL>",     // Nemotron
    "<function",      // Qwen Coder, Llama, Claude
    "<invoke",        // Claude
    "<|",             // gpt-oss, Kimi, Llama, Gemma, Granite, Command
    "<\xEF\xBD\x9C",  // DeepSeek
    "[TOOL_",         // Mistral, LM Studio
    "functools[",     // Phi
    // How agents write earlier calls into a history, which a model then copies.
    "[Tool ",
    "[Calling ",
    "[Called ",
    // gpt-oss and Kimi without their special tokens
    "functions.",
    "to=functions.",
    "commentary to=",
    "assistantcommentary to=",
    // Gemini
    "```tool_",
    "```python\nprint(default_api",
    "```python\ndefault_api",
    "tool_code",
    "print(default_api",
    "default_api",
    "call:",
});

// What can follow a vendor's prefix in a tag.
constexpr auto tags_of_vendors = std::to_array<std::string_view>({"tool", "function", "invoke"});

// A call in a list or a fence, without tags, counts only as the whole text.
constexpr auto openers_of_whole_text = std::to_array<std::string_view>({"[", "```"});

// A name comes within this many bytes of an opener.
constexpr std::size_t longest_opening = 400;

constexpr std::array<bool, 256> first_bytes_of_openers = [] {
  std::array<bool, 256> table{};
  for (const std::string_view opener : openers) table[static_cast<unsigned char>(opener.front())] = true;
  table['{'] = true;
  return table;
}();

// Whether a word, or a mark of several bytes, may be cut in two at the end of the text.
bool is_cut_short(std::string_view rest) { return rest.find_first_of(" \n<>\"({") == std::string_view::npos; }

// Whether `text` begins with one of `starts`, or with as much of one as there is room for.
bool may_begin_with(std::string_view text, std::span<const std::string_view> starts) {
  // Not by memcmp, whose call costs more than the byte or two that tell most words apart.
  return std::ranges::any_of(starts, [text](std::string_view start) {
    const auto [in_text, in_start] = std::ranges::mismatch(text, start);
    return in_text == text.end() || in_start == start.end();
  });
}

bool may_be_vendors_tag(std::string_view text) {
  if (!text.starts_with('<')) return false;
  const std::string_view tag = text.substr(1);
  if (const std::size_t size = vendor_size(tag)) return may_begin_with(tag.substr(size), tags_of_vendors);
  return std::ranges::all_of(tag, [](unsigned char each) { return std::isalnum(each) != 0; });
}

}  // namespace

CallMarkupWatch::Match CallMarkupWatch::match_at(std::string_view rest) const {
  rest = rest.substr(0, longest_opening);
  const bool is_marked = may_begin_with(rest, openers) || may_be_vendors_tag(rest);
  const bool is_object = rest.starts_with('{') && (blank_ || previous_ == '\n');
  if (!is_marked && !is_object && !(blank_ && may_begin_whole_call(rest))) return Match::no;
  if (blank_ && rest.starts_with(unparsed_reasoning)) return Match::yes;

  using Token = MarkupReader::Token;
  const Match so_far = rest.size() < longest_opening ? Match::undecided : Match::no;
  MarkupReader reader(rest, *expectation_);
  Token token = reader.next();
  const bool is_in_object = token == Token::object;
  for (; token == Token::object; token = reader.next()) {
    reader.skip(1);
    // The name can come after the arguments, and then only the whole can tell.
    if (trim(reader.rest()).starts_with("\"arguments\"")) return Match::yes;
  }
  if (token != Token::name) return token == Token::end || is_cut_short(reader.rest()) ? so_far : Match::no;
  if (reader.rest().empty()) return so_far;
  if (is_marked || is_in_object) return Match::yes;

  // A sentence, a link or a line of code can begin with a tool's name too.
  const std::string_view before(rest.data(), reader.rest().data());
  const bool has_arguments = reader.rest().starts_with('(') || reader.rest().starts_with('{');
  const bool is_call =
      contains(before, "<") || contains(before, "default_api") || (has_arguments && !before.starts_with('`'));
  return is_call ? Match::yes : Match::no;
}

bool CallMarkupWatch::may_begin_whole_call(std::string_view text) const {
  return may_begin_with(text, openers_of_whole_text) ||
         std::ranges::any_of(expectation_->request->tools, [text](const dialect::ToolView& tool) {
           return may_begin_with(text, std::array{std::string_view(tool.name)});
         });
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
