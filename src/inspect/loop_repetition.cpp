#include "inspect/loop_repetition.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "backstop/core/text.hpp"

namespace backstop::inspect {
namespace {

constexpr bool is_figure(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_continuation(char c) { return (static_cast<unsigned char>(c) & 0xC0U) == 0x80U; }

// Whether a letter starts at this byte. Dashes, arrows, mathematical signs and box drawing start with 0xE2.
constexpr bool starts_letter(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return ((byte | 0x20U) >= 'a' && (byte | 0x20U) <= 'z') || (byte >= 0xC3 && byte != 0xE2);
}

bool has_any_of(std::string_view text, std::string_view set) {
  return text.find_first_of(set) != std::string_view::npos;
}

std::string_view last_bytes(std::string_view text, std::size_t count) {
  return text.substr(text.size() - std::min(count, text.size()));
}

// Whether text[at, at + size) also starts before `at`. memmem skips ahead; string_view::find does not.
bool said_before(std::string_view text, std::size_t at, std::size_t size) {
  return memmem(text.data(), at + size - 1, text.data() + at, size) != nullptr;
}

// Good answers do restate a passage or a listing once or twice, so it takes three times to count.
bool said_often(std::string_view text, std::size_t at, std::size_t size) {
  const char* from = text.data();
  const char* const end = text.data() + at + size - 1;
  for (int times = 0; times < 3; ++times) {
    const void* found = memmem(from, static_cast<std::size_t>(end - from), text.data() + at, size);
    if (found == nullptr) return false;
    from = static_cast<const char*>(found) + 1;
  }
  return true;
}

// Lays tiles over the last `bytes`, and allows one in `one_in` to be new.
bool tiles_recur(std::string_view text, std::size_t bytes, std::size_t tile, std::size_t one_in) {
  const std::size_t tiles = bytes / tile;
  if (tiles == 0 || bytes >= text.size()) return false;
  std::size_t fresh = 0;
  for (std::size_t i = 1; i <= tiles; ++i) {
    if (!said_often(text, text.size() - i * tile, tile) && ++fresh > tiles / one_in) return false;
  }
  return true;
}

std::string letters_of(std::string_view text) {
  std::string letters;
  bool keep = false;
  for (const char c : text) {
    if (!is_continuation(c)) keep = starts_letter(c);
    if (keep) letters += c;
  }
  return letters;
}

// Every number becomes 0.
std::string without_numbers(std::string_view text) {
  std::string masked;
  for (const char c : text) {
    if (!is_figure(c)) {
      masked += c;
    } else if (!masked.ends_with('0')) {
      masked += '0';
    }
  }
  return masked;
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

// The lines that lie wholly in the last `bytes`, trimmed, without the empty ones.
std::vector<std::string_view> whole_lines(std::string_view text, std::size_t bytes) {
  std::vector<std::string_view> lines;
  const std::string_view tail = last_bytes(text, bytes);
  for (std::size_t start = tail.find('\n'); start != std::string_view::npos;) {
    const std::size_t end = tail.find('\n', start + 1);
    if (end == std::string_view::npos) break;
    if (const auto line = trim(tail.substr(start, end - start)); !line.empty()) lines.push_back(line);
    start = end;
  }
  return lines;
}

// Just past the number at `at`, which may have parts, as 2.14 has.
std::size_t end_of_number(std::string_view line, std::size_t at) {
  while (at < line.size() &&
         (is_figure(line[at]) || (line[at] == '.' && at + 1 < line.size() && is_figure(line[at + 1])))) {
    ++at;
  }
  return at;
}

bool has_one_number_at_most(std::string_view line) {
  const std::size_t first = std::min(line.find_first_of("0123456789"), line.size());
  return !has_any_of(line.substr(end_of_number(line, first)), "0123456789");
}

// What follows a label such as "12.", "Step 12:" or "**12)" that has at most `lead` bytes before its number.
std::string_view after_label(std::string_view line, std::size_t lead) {
  const std::size_t number = line.find_first_of("0123456789");
  if (number > lead) return {};
  const std::size_t mark = end_of_number(line, number);
  if (mark + 1 >= line.size() || is_figure(line[mark + 1])) return {};
  const std::string_view rest = line.substr(mark);
  const bool marked =
      has_any_of(rest.substr(0, 1), ".:)") || rest.starts_with("、") || rest.starts_with("：");
  return marked ? rest : std::string_view();
}

bool is_sentence(std::string_view text) { return word_gaps(text) >= 4 && !has_any_of(text, "|\t{"); }

bool ends_sentence(std::string_view line) { return line.ends_with('.') || line.ends_with("。"); }

// What the word before a line's number counts.
enum class Counted { places, steps, dates, things };

Counted counted_in(std::string_view line) {
  const std::string word = to_lower(letters_of(line.substr(0, line.find_first_of("0123456789"))));
  const auto is_among = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::count(words, word) > 0;
  };
  if (word.empty()) return Counted::places;
  if (is_among({"step", "attempt", "try", "retry", "thought", "paso", "schritt", "Étape", "Шаг", "Попытка",
                "步骤", "ステップ"})) {
    return Counted::steps;
  }
  return is_among({"hour", "day", "week", "month", "year", "día", "tag", "jour", "День", "Неделя"})
             ? Counted::dates
             : Counted::things;
}

// Rows that were asked for begin after a line or two, whereas a model gets stuck on its way somewhere else.
bool began_otherwise(std::string_view opening, std::string_view tail) {
  constexpr std::size_t longest_preamble = 400;
  const std::string start = letters_of(opening.substr(0, longest_preamble));
  return !contains(letters_of(tail), last_bytes(start, 24));
}

bool letters_recur(std::string_view text, std::size_t bytes) {
  return tiles_recur(letters_of(text), letters_of(last_bytes(text, bytes)).size(), 48, 8);
}

// Two or three answers in no fixed order are verdicts on a list of things.
bool are_verdicts(std::vector<std::string_view> items) {
  for (std::size_t period = 1; period <= items.size() / 2; ++period) {
    if (std::equal(items.begin() + static_cast<std::ptrdiff_t>(period), items.end(), items.begin()))
      return false;
  }
  std::ranges::sort(items);
  return std::ranges::unique(items).begin() - items.begin() <= 3;
}

}  // namespace

std::size_t count_characters(std::string_view text) {
  return text.size() - static_cast<std::size_t>(std::count_if(text.begin(), text.end(), is_continuation));
}

// The Z algorithm, run backwards: matched[p] is how far the text agrees with itself p bytes earlier.
PeriodicTail longest_periodic_tail(std::string_view text) {
  text = last_bytes(text, loop_window);
  const std::size_t size = text.size();
  const auto from_end = text.rbegin();
  const auto byte = [from_end](std::size_t i) { return from_end[static_cast<std::ptrdiff_t>(i)]; };
  std::array<std::uint16_t, loop_window / 2 + 1> matched{};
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
  return text.size() > bytes && said_before(text, text.size() - bytes, bytes);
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

bool says_nothing_new(std::string_view text, std::size_t bytes) {
  if (!tiles_recur(text, bytes, 96, 64)) return false;
  const std::string_view tail = last_bytes(text, bytes);
  // A column of labels also has few ways to go on, but its lines or items are short.
  const auto items = static_cast<std::size_t>(std::ranges::count(tail, '\n') + std::ranges::count(tail, ','));
  return count_characters(tail) > items * 24 && letters_of(tail).size() * 2 > bytes &&
         matter_of(tail) == Matter::words;
}

bool counts_sentences(std::string_view opening, std::string_view text, std::size_t bytes) {
  const auto lines = whole_lines(text, bytes);
  std::size_t restated = 0;  // places and steps that are given again to the letter
  std::size_t suspect = 0;   // lines that could also be rows of something
  // A second number in a line is data.
  const bool only_counts = std::ranges::all_of(lines, has_one_number_at_most);
  for (const std::string_view line : lines) {
    const std::string_view item = after_label(line, 16);
    if (item.empty()) {
      if (only_counts && is_sentence(line) && ends_sentence(line)) ++suspect;
    } else if (const Counted counted = counted_in(line);
               counted == Counted::steps ? word_gaps(item) >= 2 : is_sentence(item)) {
      const bool again = said_before(text, static_cast<std::size_t>(item.data() - text.data()), item.size());
      if (again && (counted == Counted::places || counted == Counted::steps)) ++restated;
      if (counted == Counted::steps || (counted != Counted::dates && (again || has_one_number_at_most(item))))
        ++suspect;
    }
  }
  const auto fill = [&](std::size_t count) { return count >= 3 && count * 4 >= lines.size(); };
  const std::string_view tail = last_bytes(text, bytes);
  const bool stuck =
      fill(restated) || (fill(suspect) && has_any_of(tail, "0123456789") && began_otherwise(opening, tail));
  return stuck && letters_recur(text, bytes);
}

bool list_ran_dry(std::string_view opening, std::string_view text, std::size_t bytes) {
  const std::string_view tail = last_bytes(text, bytes);
  const auto lines = whole_lines(text, bytes);
  const auto is_item = [](std::string_view line) { return !letters_of(after_label(line, 2)).empty(); };
  const auto is_spent = [&](std::string_view line) {
    const std::string_view item = after_label(line, 2);
    return is_item(line) &&
           said_often(text, static_cast<std::size_t>(item.data() - text.data()), item.size());
  };
  if (lines.size() < 8 || !std::ranges::all_of(lines, is_spent)) return false;
  // A column of labels has had no other items.
  std::vector<std::string_view> others;
  for (const std::string_view line : whole_lines(opening, opening.size())) {
    if (is_item(line) && !contains(tail, after_label(line, 2))) others.push_back(after_label(line, 2));
  }
  std::ranges::sort(others);
  return others.size() >= 2 && std::ranges::adjacent_find(others) == others.end();
}

bool lists_verdicts(std::string_view text, std::size_t bytes) {
  std::vector<std::string_view> items = whole_lines(text, bytes);
  for (std::string_view& item : items) item = after_label(item, 16);
  return items.size() >= 8 && std::ranges::none_of(items, &std::string_view::empty) &&
         are_verdicts(std::move(items));
}

bool rambles(std::string_view text, std::size_t bytes) {
  const std::string_view tail = last_bytes(text, bytes);
  if (has_any_of(tail, "\n|\t{<") || contains(tail, "\",") || word_gaps(tail) * 24 < bytes) return false;
  std::string masked = without_numbers(text);
  for (const char* mark : {"。", "? ", "! "}) replace_all(masked, mark, ". ");
  std::size_t sentences = 0;
  const std::size_t from = masked.size() - std::min(masked.size(), without_numbers(tail).size());
  for (std::size_t start = masked.find(". ", from); start != std::string::npos; ++sentences) {
    const std::size_t end = masked.find(". ", start + 2);
    if (end != std::string::npos && !said_often(masked, start, end - start)) return false;
    start = end;
  }
  return sentences >= 8;
}

bool stutters(std::string_view text, std::size_t bytes) {
  constexpr std::size_t probes = 24;
  std::size_t in_runs = 0;
  for (std::size_t i = 0; i < probes; ++i) {
    const std::string_view so_far = text.substr(0, text.size() - i * (bytes / probes));
    const std::string_view line = last_bytes(so_far.substr(so_far.rfind('\n') + 1), bytes / 2);
    const PeriodicTail run = longest_periodic_tail(line);
    if (run.bytes < std::max<std::size_t>(32, 3 * run.period)) continue;
    // Pictures and sequences of bases have few different letters, and lists of values have separators.
    const std::string_view sample = last_bytes(line, run.bytes);
    std::string letters = letters_of(sample);
    std::ranges::sort(letters);
    const bool varied = std::ranges::unique(letters).begin() - letters.begin() >= 4;
    if (varied && !has_any_of(sample, ",;|<\"'\t&") && matter_of(sample) == Matter::words) ++in_runs;
  }
  return in_runs * 5 >= probes * 2;
}

bool only_indents(std::string_view text, std::size_t bytes) {
  const auto lines = whole_lines(text, bytes);
  if (lines.size() < 8 || std::ranges::count(lines, lines.front()) != std::ssize(lines)) return false;
  const auto stride = [&](std::size_t i) { return lines[i].data() - lines[i - 1].data(); };
  return stride(lines.size() - 1) > stride(1) && !letters_of(lines.front()).empty();
}

bool renumbers_items(std::string_view text, std::size_t bytes) {
  const auto lines = whole_lines(text, bytes);
  return lines.size() >= 3 && std::ranges::all_of(lines, [text](std::string_view line) {
           const std::string_view item = after_label(line, 0);
           return is_sentence(item) &&
                  said_before(text, static_cast<std::size_t>(item.data() - text.data()), item.size());
         });
}

bool counts_terms(std::string_view text, std::size_t bytes) {
  const std::string_view tail = last_bytes(text, bytes);
  // Lists, markup and drawing paths also run on in one line; a sum or a chain of calls has none of their
  // marks.
  if (has_any_of(tail, "\n,;|<:") || !has_any_of(tail, "*+([\\")) return false;
  return repeats_but_for_numbers(text, bytes);
}

bool repeats_but_for_numbers(std::string_view text, std::size_t bytes) {
  return tiles_recur(without_numbers(text), without_numbers(last_bytes(text, bytes)).size(), 32, 8);
}

}  // namespace backstop::inspect
