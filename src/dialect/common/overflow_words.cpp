#include "dialect/common/overflow_words.hpp"

#include <fmt/format.h>

#include <optional>

#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

// The ways in which providers state each count. # stands for the number.
constexpr std::string_view window_phrases[] = {
    "context length is #", "context length of #", "context length (#",  "# maximum context length",
    "prompt length is #",  "tokens > # maximum",  "tokens allowed (#",  "tokens allowed #",
    "supports up to #",    "context size (#",     "should be [1, #",    "limit of #",
    "token limit: #",      "> #, decrease",       "context window of #"};
constexpr std::string_view input_phrases[] = {
    "too long: # tokens", "resulted in # tokens", "token count (#",          "token count is #",
    "token count of #",   "contains # tokens",    "# tokens from the input", "# in the messages",
    "# in your prompt",   "# of text input",      "# input tokens",          "request (# tokens",
    "input (# tokens",    "context limit: # +"};
constexpr std::string_view output_phrases[] = {"# tokens for the completion",
                                               "# for the completion",
                                               "# in the completion",
                                               "# in the output",
                                               "# output tokens",
                                               "+ # >"};
constexpr std::string_view total_phrases[] = {"requested a total of #", "requested about #",
                                              "you requested # tokens", "(requested: #"};

// The first number in `text` that stands as one of `phrases` has it.
template <class Phrases>
std::optional<std::int64_t> count_in(std::string_view text, const Phrases& phrases) {
  constexpr std::string_view digits = "0123456789";
  for (std::size_t begin = text.find_first_of(digits); begin != std::string_view::npos;) {
    const std::size_t end = std::min(text.find_first_not_of(digits, begin), text.size());
    for (const std::string_view phrase : phrases) {
      const std::size_t mark = phrase.find('#');
      if (text.substr(0, begin).ends_with(phrase.substr(0, mark)) &&
          text.substr(end).starts_with(phrase.substr(mark + 1))) {
        return parse_integer(text.substr(begin, end - begin));
      }
    }
    begin = text.find_first_of(digits, end);
  }
  return std::nullopt;
}

// "131,072" becomes "131072".
std::string without_digit_groups(std::string_view text) {
  const auto is_digit = [&](std::size_t at) {
    return at < text.size() && text[at] >= '0' && text[at] <= '9';
  };
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const bool groups = text[at] == ',' && at > 0 && is_digit(at - 1) && is_digit(at + 1);
    if (!groups) plain += text[at];
  }
  return plain;
}

std::string_view words_without_counts(Id caller) {
  if (caller == Id::anthropic) return "prompt is too long";
  if (caller == Id::gemini) return "The input token count exceeds the maximum number of tokens allowed.";
  return "Your input exceeds the context window of this model.";
}

}  // namespace

std::string overflow_words(Id caller, std::string_view message) {
  const std::string text = without_digit_groups(to_lower(message));
  const std::int64_t window = count_in(text, window_phrases).value_or(0);
  const std::int64_t input = count_in(text, input_phrases).value_or(0);
  const std::int64_t output = count_in(text, output_phrases).value_or(0);
  const bool input_fits = input > 0 && input <= window;
  // On these words Claude Code lowers max_tokens, and keeps its history.
  if (caller == Id::anthropic && input_fits && output > window - input) {
    return fmt::format(
        "input length and `max_tokens` exceed context limit: {} + {} > {}, decrease input length or "
        "`max_tokens` and try again",
        input, output, window);
  }
  const std::int64_t needed = input > window ? input : count_in(text, total_phrases).value_or(0);
  if (window == 0 || needed <= window || caller == Id::openai_responses) {
    return std::string(words_without_counts(caller));
  }
  if (caller == Id::anthropic)
    return fmt::format("prompt is too long: {} tokens > {} maximum", needed, window);
  if (caller == Id::gemini) {
    return fmt::format("The input token count ({}) exceeds the maximum number of tokens allowed ({}).",
                       needed, window);
  }
  return fmt::format(
      "This model's maximum context length is {} tokens. However, your messages resulted in {} tokens. "
      "Please "
      "reduce the length of the messages.",
      window, needed);
}

}  // namespace backstop::dialect
