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

// The last `bytes` are sentences, one to a line, in which little but a count changes. `opening` is how the
// output began.
bool counts_sentences(std::string_view opening, std::string_view text, std::size_t bytes);

// A numbered list began with items of its own, and its last `bytes` only go over old ones.
bool list_ran_dry(std::string_view opening, std::string_view text, std::size_t bytes);

// The last `bytes` are a numbered list of two or three answers in no fixed order, which is good output.
bool lists_verdicts(std::string_view text, std::size_t bytes);

// The last `bytes` are one paragraph whose every sentence has been said several times, but for its numbers.
bool rambles(std::string_view text, std::size_t bytes);

// Much of the last `bytes` is some word or phrase said over and over within a line, as when names grow.
bool stutters(std::string_view text, std::size_t bytes);

// The last `bytes` are one line, indented further each time.
bool only_indents(std::string_view text, std::size_t bytes);

// The last `bytes` are a plain numbered list whose items have all been given before, to the letter.
bool renumbers_items(std::string_view text, std::size_t bytes);

// The last `bytes` are one unbroken line that adds the same term again and again with new numbers.
bool counts_terms(std::string_view text, std::size_t bytes);

// The last `bytes` repeat once their numbers are left out.
bool repeats_but_for_numbers(std::string_view text, std::size_t bytes);

}  // namespace backstop::inspect
