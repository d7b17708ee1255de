#include "gateway/delivery/seam.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "backstop/core/text.hpp"

namespace backstop::gateway {
namespace {

constexpr std::size_t least_overlap = 24;  // characters
constexpr std::string_view white_space = " \t\r\n";

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(white_space), text.size()));
}

// The length of the longest start of `head` with which `tail` ends, by Knuth, Morris and Pratt.
std::size_t longest_overlap(std::string_view tail, std::string_view head) {
  head = head.substr(0, tail.size());
  tail.remove_prefix(tail.size() - head.size());
  std::vector<std::size_t> borders(head.size());
  const auto extended = [&](std::size_t length, char next) {
    while (length > 0 && head[length] != next) length = borders[length - 1];
    return head[length] == next ? length + 1 : 0;
  };
  for (std::size_t at = 1; at < head.size(); ++at) borders[at] = extended(borders[at - 1], head[at]);
  std::size_t length = 0;
  for (const char next : tail) length = extended(length, next);
  return length;
}

// Whether a continuation that begins with the last `length` bytes of `sent` could also be read otherwise.
bool is_ambiguous(std::string_view sent, std::size_t length) {
  const std::string_view before = sent.substr(0, sent.size() - length);
  const std::string_view overlap = sent.substr(before.size());
  const bool may_start_afresh = !before.empty() && sent.starts_with(overlap);
  const bool may_repeat_nothing = trim(before).ends_with(trim(overlap));
  const std::size_t shorter = longest_overlap(overlap.substr(1), overlap);
  const bool may_repeat_less = 2 * shorter >= std::min(length, least_overlap);
  return may_start_afresh || may_repeat_nothing || may_repeat_less;
}

// Enough to be accepted, from the start of a word where the language has spaces.
std::string_view last_words(std::string_view sent) {
  constexpr std::size_t longest_word = 20;
  constexpr std::size_t most_characters = 1000;
  for (std::size_t count = 2 * least_overlap;; count += count / 2) {
    std::string_view words = last_characters(sent, count);
    if (words.size() == sent.size()) return sent;
    if (const std::size_t space = words.find_first_of(white_space); space < longest_word) {
      words.remove_prefix(space);
    }
    words = without_leading_space(words);
    const bool is_enough = last_characters(words, least_overlap).size() < words.size();
    if (is_enough && (count > most_characters || !is_ambiguous(sent, words.size()))) return words;
  }
}

}  // namespace

dialect::Changes::Repair turns_to_resume(std::string_view sent) {
  // The words come last and bare, since small models copy any tags or quotes around them.
  constexpr std::string_view request =
      "Your answer was cut off. Continue it to its end, without comment, starting with exactly these "
      "words:\n\n";
  return {.output = std::string(sent),
          .complaint = std::string(request).append(last_words(without_leading_space(sent)))};
}

Seam::Seam(std::string_view sent) : sent_(without_leading_space(sent)) {}

void Seam::add(std::string_view piece) {
  if (text_.empty()) {
    const std::string_view rest = without_leading_space(piece);
    leading_space_ += piece.substr(0, piece.size() - rest.size());
    piece = rest;
  }
  const bool goes_on = std::string_view(sent_).substr(position_ + text_.size()).starts_with(piece);
  text_ += piece;
  if (goes_on) return;
  // While all of the continuation occurs in what was sent, it may still be repeating.
  const void* found = memmem(sent_.data() + position_, sent_.size() - position_, text_.data(), text_.size());
  if (found == nullptr) {
    end();
  } else {
    position_ = static_cast<std::size_t>(static_cast<const char*>(found) - sent_.data());
  }
}

void Seam::end() {
  if (verdict_ != Verdict::pending) return;
  const std::size_t length = longest_overlap(sent_, text_);
  const std::string_view before = std::string_view(sent_).substr(0, sent_.size() - length);
  const auto spaces =
      std::mismatch(before.rbegin(), before.rend(), leading_space_.rbegin(), leading_space_.rend());
  const std::size_t repeated = length + static_cast<std::size_t>(spaces.first - before.rbegin());
  const bool is_enough = length > 0 && repeated >= last_characters(sent_, least_overlap).size();
  const bool is_accepted = is_enough && !is_ambiguous(sent_, length);
  verdict_ = is_accepted ? Verdict::accepted : Verdict::rejected;
  overlap_ = leading_space_.size() + length;
}

}  // namespace backstop::gateway
