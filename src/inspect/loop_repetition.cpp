#include "inspect/loop_repetition.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>

#include "backstop/core/text.hpp"

namespace backstop::inspect {
namespace {

constexpr std::array<std::string_view, 4> list_marks{". ", ") ", ": ", "、"};

// Whether a letter starts at this byte. Dashes, arrows, mathematical signs and box drawing start with 0xE2.
constexpr bool starts_letter(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return ((byte | 0x20U) >= 'a' && (byte | 0x20U) <= 'z') || (byte >= 0xC3 && byte != 0xE2);
}

bool has_any_of(std::string_view text, std::string_view set) {
  return text.find_first_of(set) != std::string_view::npos;
}

// Spaces between letters. Chinese, Japanese and Thai have none, so three of their characters count as one.
std::size_t word_gaps(std::string_view text) {
  std::size_t gaps = 0;
  std::size_t unspaced = 0;
  bool after_letter = false;
  for (std::size_t i = 0; i + 1 < text.size(); ++i) {
    if (is_continuation(text[i])) continue;
    if (text[i] == ' ' && after_letter && starts_letter(text[i + 1])) ++gaps;
    after_letter = starts_letter(text[i]);
    if (after_letter && static_cast<unsigned char>(text[i]) >= 0xE0) ++unspaced;
  }
  return gaps + unspaced / 3;
}

bool holds_only_values(std::string_view sample) {
  std::string rest = to_lower(sample);
  if (contains(rest, "none. ")) return false;
  for (const auto* literal : {"null", "none", "nan", "n/a", "nil", "true", "false", "0x", "ff", "0f", "0e"}) {
    replace_all(rest, literal, "0");
  }
  // A sample can start and end in the middle of a literal.
  constexpr std::size_t longest_literal = 5;
  if (rest.size() <= 2 * longest_literal) return false;
  const auto inner = std::string_view(rest).substr(longest_literal, rest.size() - 2 * longest_literal);
  return inner.find_first_not_of("0123456789.-,;|&[](){}\"'\\ \t\r\n") == std::string_view::npos &&
         has_any_of(inner, "0123456789") && has_any_of(inner, ",;| \t\n");
}

bool lists_one_label(std::string_view sample) {
  const std::size_t first = sample.find(',');
  const std::size_t item = sample.find(',', first + 1) - first;
  if (item >= sample.size() || !sample.starts_with(sample.substr(item))) return false;
  const std::string_view label = trim(sample.substr(first + 1, item - 1));
  return word_gaps(sample) == 0 || (word_gaps(label) < 4 && has_any_of(label.substr(0, 1), "\"'"));
}

// Closing tags alone are no row of anything.
bool has_whole_element(std::string_view sample) {
  std::string rest(sample.substr(0, sample.find_last_not_of('<') + 1));
  replace_all(rest, "</", "");
  return contains(sample, "</") && contains(rest, "<");
}

// The length of the number at `at` if it numbers an item of a list. Otherwise 0.
std::size_t list_number_at(std::string_view text, std::size_t at) {
  std::string_view before = text.substr(0, at);
  if (before.ends_with("Step ")) before.remove_suffix(5);
  const std::size_t line_break = before.find_last_not_of(" #*");
  if (line_break != std::string_view::npos && before[line_break] != '\n') return 0;
  std::size_t end = at;
  while (end < text.size() && is_figure(text[end])) ++end;
  const std::string_view after = text.substr(end);
  const auto follows = [after](std::string_view mark) { return after.starts_with(mark); };
  // The text may also stop short of the mark.
  return after.size() < 2 || std::ranges::any_of(list_marks, follows) ? end - at : 0;
}

}  // namespace

std::string_view last_bytes(std::string_view text, std::size_t count) {
  return text.substr(text.size() - std::min(count, text.size()));
}

std::size_t count_characters(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::count_if(text.begin(), text.end(), is_continuation));
}

// The Z algorithm, run backwards: matched[p] is how far the text agrees with itself p bytes earlier.
PeriodicTail longest_periodic_tail(std::string_view text) {
  text = last_bytes(text, loop_window);
  const std::size_t size = text.size();
  const auto from_end = text.rbegin();
  const auto byte = [from_end](std::size_t i) { return from_end[static_cast<std::ptrdiff_t>(i)]; };
  std::array<std::uint16_t, longest_period + 1> matched{};
  PeriodicTail best;
  std::size_t left = 0;
  std::size_t right = 0;
  for (std::size_t period = 1; period <= size / 2 && best.bytes < size; ++period) {
    std::size_t length = period < right ? std::min<std::size_t>(right - period, matched[period - left]) : 0;
    while (period + length < size && byte(length) == byte(period + length)) ++length;
    matched[period] = static_cast<std::uint16_t>(length);
    if (period + length > right) {
      left = period;
      right = period + length;
    }
    if (length >= period && period + length > best.bytes) best = {period, period + length};
  }
  return best;
}

bool tail_recurs(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return false;
  // memmem skips ahead, as string_view::find does not, and is quicker to start with a short needle.
  constexpr std::size_t short_needle = 64;
  const std::string_view earlier = last_bytes(text, longest_period + bytes);
  const auto recurs = [&](std::size_t size) {
    return memmem(earlier.data(), earlier.size() - 1, last_bytes(text, size).data(), size) != nullptr;
  };
  return (bytes <= short_needle || recurs(short_needle)) && recurs(bytes);
}

bool may_be_stale(std::string_view text) {
  constexpr std::size_t probes = 6;
  constexpr std::size_t probe_bytes = 16;
  constexpr std::size_t stride =
      211;  // a prime, so that the probes seldom all fall on the same part of a line
  std::size_t misses = 0;
  for (std::size_t i = 0; i < probes && i * stride < text.size(); ++i) {
    if (!tail_recurs(text.substr(0, text.size() - i * stride), probe_bytes) && ++misses > probes - 2)
      return false;
  }
  return true;
}

Matter matter_of(std::string_view sample) {
  if (sample.ends_with('\\')) sample.remove_suffix(1);  // half an escape
  const bool letters = std::any_of(sample.begin(), sample.end(), starts_letter);
  const bool quoted_list = contains(sample, "\",") || contains(sample, "',");
  if (!letters && (contains(sample, "[],") || contains(sample, "{},"))) return Matter::values;
  if (!letters && !quoted_list && !has_any_of(sample, "0123456789")) return Matter::drawing;
  if ((contains(sample, "\":") || contains(sample, "':")) && contains(sample, "{")) return Matter::records;
  if (holds_only_values(sample)) return Matter::values;
  if (quoted_list && (!letters || lists_one_label(sample))) return Matter::values;
  const bool bare_commas = contains(sample, ",") && !contains(sample, ", ") && !contains(sample, ",\n");
  const bool columns = contains(sample, "\n") && (contains(sample, "|") || bare_commas);
  return columns || has_whole_element(sample) ? Matter::records : Matter::words;
}

bool is_prose(std::string_view sample) {
  std::size_t lines = 0;
  for (std::size_t i = 1; i < sample.size(); ++i) {
    if (sample[i] == '\n' && sample[i - 1] != '\n') ++lines;
  }
  const std::size_t gaps = word_gaps(sample);
  return gaps >= 4 * lines && gaps * 16 >= count_characters(sample) && matter_of(sample) == Matter::words;
}

bool has_lines_with_numbers(std::string_view sample) {
  if (!contains(sample, "\n")) return false;
  // The first line may lack its start.
  for (std::size_t at = sample.find('\n'); at < sample.size(); ++at) {
    if (!is_figure(sample[at])) continue;
    const std::size_t list_number = list_number_at(sample, at);
    if (list_number == 0) return true;
    at += list_number;
  }
  return false;
}

std::string without_list_numbers(std::string_view text) {
  std::string rest;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (is_figure(text[at])) at += list_number_at(text, at);
    rest += text.substr(at, 1);
  }
  return rest;
}

}  // namespace backstop::inspect
