#include <algorithm>
#include <vector>

#include "backstop/dialect/errors.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

struct StatedCount {
  std::int64_t tokens = 0;
  std::string_view words_after;  // up to the end of its clause
};

std::vector<StatedCount> counts_in(std::string_view text) {
  constexpr std::string_view digits = "0123456789";
  // Smaller numbers are statuses and parts of names.
  constexpr std::int64_t fewest_tokens = 501;
  constexpr std::int64_t most_tokens = 1'000'000'000;
  std::vector<StatedCount> counts;
  for (std::size_t at = text.find_first_of(digits); at < text.size(); at = text.find_first_of(digits, at)) {
    const bool starts_word = at == 0 || contains(" ([:=>", text.substr(at - 1, 1));
    const std::size_t end = std::min(text.find_first_not_of("0123456789,", at), text.size());
    std::string number(text.substr(at, end - at));
    std::erase(number, ',');
    at = end;
    const std::int64_t tokens = parse_integer(number).value_or(0);
    const std::string_view rest = text.substr(at, text.find_first_of("0123456789.;,)", at) - at);
    if (starts_word && tokens >= fewest_tokens && tokens <= most_tokens) {
      counts.push_back({tokens, text[at - 1] == ',' ? "" : rest.substr(0, rest.find(" and "))});
    }
  }
  return counts;
}

}  // namespace

Overflow overflow_in(std::string_view message) {
  const std::vector<StatedCount> counts = counts_in(message);
  if (counts.size() >= 3 && trim(counts[0].words_after) == "+") {
    return {.input = counts[0].tokens, .output = counts[1].tokens, .window = counts[2].tokens};
  }
  Overflow overflow;
  std::vector<std::int64_t> others;
  for (const StatedCount& count : counts) {
    if (contains_any(count.words_after, {"completion", "output", "max_new_tokens"})) {
      overflow.output = count.tokens;
    } else {
      others.push_back(count.tokens);
    }
  }
  if (others.empty()) return overflow;
  if (overflow.output) {
    // Each such wording states the window first, and then the input and perhaps the sum.
    overflow.window = others.front();
    if (others.size() > 1) overflow.input = *std::min_element(others.begin() + 1, others.end());
  } else {
    const auto [least, most] = std::ranges::minmax(others);
    // A number by itself can also be the excess, as in "exceeded max context length by 900 tokens".
    if (least < most || !contains(message, " by ")) overflow.window = least;
    if (least < most) overflow.input = most;
  }
  return overflow;
}

}  // namespace backstop::dialect
