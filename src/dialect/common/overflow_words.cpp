#include "dialect/common/overflow_words.hpp"

#include <fmt/format.h>

#include "backstop/dialect/errors.hpp"

namespace backstop::dialect {
namespace {

std::string_view words_without_counts(Id caller) {
  if (caller == Id::anthropic) return "prompt is too long";
  if (caller == Id::gemini) return "The input token count exceeds the maximum number of tokens allowed.";
  return "Your input exceeds the context window of this model.";
}

}  // namespace

std::string overflow_words(Id caller, std::string_view message) {
  const Overflow stated = overflow_in(message);
  const std::int64_t window = stated.window.value_or(0);
  const std::int64_t input = stated.input.value_or(0);
  const std::int64_t output = stated.output.value_or(0);
  const bool input_fits = input > 0 && input <= window;
  // On these words Claude Code lowers max_tokens, and keeps its history.
  if (caller == Id::anthropic && input_fits && output > window - input) {
    return fmt::format(
        "input length and `max_tokens` exceed context limit: {} + {} > {}, decrease input length or "
        "`max_tokens` and try again",
        input, output, window);
  }
  if (window == 0 || input <= window || caller == Id::openai_responses) {
    return std::string(words_without_counts(caller));
  }
  if (caller == Id::anthropic)
    return fmt::format("prompt is too long: {} tokens > {} maximum", input, window);
  if (caller == Id::gemini) {
    return fmt::format("The input token count ({}) exceeds the maximum number of tokens allowed ({}).", input,
                       window);
  }
  return fmt::format(
      "This model's maximum context length is {} tokens. However, your messages resulted in {} tokens. "
      "Please "
      "reduce the length of the messages.",
      window, input);
}

}  // namespace backstop::dialect
