#pragma once

#include <cstddef>
#include <string_view>

// Measures of repetition at the end of a text. What they mean for a request is decided in loop_detector.cpp.
namespace backstop::inspect {

// The most text that any measure looks at: two copies of a block of a thousand four-byte characters.
inline constexpr std::size_t loop_window = 8192;

std::size_t count_characters(std::string_view text);

// The last `bytes` of a text repeat every `period` bytes, at least twice. Both are 0 if nothing does.
struct PeriodicTail {
  std::size_t period = 0;
  std::size_t bytes = 0;
};
PeriodicTail longest_periodic_tail(std::string_view text);

// Whether the last `bytes` of `text` also stand somewhere earlier in it.
bool tail_recurs(std::string_view text, std::size_t bytes);

// Good output repeats some things far more than others.
enum class Matter {
  words,
  drawing,  // rules, padding and pictures: no letters or digits
  values,   // a list of numbers, literals or labels
  records,  // rows of JSON, CSV, markup or a table
};
Matter matter_of(std::string_view sample);

// Sentences rearranged: every stretch of the last `bytes` has been said several times before.
bool says_nothing_new(std::string_view text, std::size_t bytes);

// The last `bytes` are numbered sentences in which little but the numbers changes.
bool counts_sentences(std::string_view text, std::size_t bytes);

// The last `bytes` are a plain numbered list whose items have all been given before, to the letter.
bool renumbers_items(std::string_view text, std::size_t bytes);

// The last `bytes` are one unbroken line that adds the same term again and again with new numbers.
bool counts_terms(std::string_view text, std::size_t bytes);

// The last `bytes` repeat once their numbers are left out.
bool repeats_but_for_numbers(std::string_view text, std::size_t bytes);

}  // namespace backstop::inspect
