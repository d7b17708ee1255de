#pragma once

#include <cstddef>
#include <string>
#include <string_view>

// Measures of repetition at the end of a text. What they mean for a request is decided in loop_detector.cpp.
namespace backstop::inspect {

// The most text that any measure looks at: two copies of a block of a thousand four-byte characters.
inline constexpr std::size_t loop_window = 8192;
inline constexpr std::size_t longest_period = loop_window / 2;

constexpr bool is_figure(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

std::string_view last_bytes(std::string_view text, std::size_t count);
std::size_t count_characters(std::string_view text);

// The last `bytes` of a text repeat every `period` bytes, at least twice. Both are 0 if nothing does.
struct PeriodicTail {
  std::size_t period = 0;
  std::size_t bytes = 0;
};
PeriodicTail longest_periodic_tail(std::string_view text);

// Whether the last `bytes` of `text` also stand earlier in it, by at most `longest_period`.
bool tail_recurs(std::string_view text, std::size_t bytes);

// A quick test that spares most text the measure of staleness: whether a few short stretches near its end
// recur.
bool may_be_stale(std::string_view text);

// Good output repeats some things far more than others.
enum class Matter {
  words,
  drawing,  // rules, padding and pictures: no letters or digits
  values,   // a list of numbers, literals or labels
  records,  // rows of JSON, CSV, markup or a table
};
Matter matter_of(std::string_view sample);

// Sentences, as opposed to rows, code or a column of labels.
bool is_prose(std::string_view sample);

// The numbers of a list's items, as in "12. " or "Step 12: ", are no content.
bool has_lines_with_numbers(std::string_view sample);
std::string without_list_numbers(std::string_view text);

}  // namespace backstop::inspect
