#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>

namespace backstop::schema {

// Words separated by spaces.
class WordList {
 public:
  constexpr WordList() = default;
  constexpr WordList(std::string_view words) : words_(words) {
    for (std::size_t at = 0; at < words.size();) {
      const std::size_t end = std::min(words.find(' ', at), words.size());
      if (end > at) set_mark(mark_of(words.substr(at, end - at)));
      at = end + 1;
    }
  }

  bool has(std::string_view word) const {
    if (word.empty() || !has_mark(mark_of(word)) || word.find(' ') != word.npos) return false;
    for (std::size_t at = words_.find(word); at != words_.npos; at = words_.find(word, at + 1)) {
      const std::size_t end = at + word.size();
      if ((at == 0 || words_[at - 1] == ' ') && (end == words_.size() || words_[end] == ' ')) return true;
    }
    return false;
  }

 private:
  static constexpr std::size_t mark_count = 1024;

  // Most other words differ from all of these in their length or their ends, and need no search.
  static constexpr std::size_t mark_of(std::string_view word) {
    const std::size_t ends =
        31U * static_cast<unsigned char>(word.front()) + static_cast<unsigned char>(word.back());
    return (ends + 131 * word.size()) % mark_count;
  }
  constexpr void set_mark(std::size_t mark) { marks_.at(mark / 64) |= std::uint64_t{1} << mark % 64; }
  bool has_mark(std::size_t mark) const { return (marks_.at(mark / 64) >> mark % 64 & 1U) != 0; }

  std::string_view words_;
  std::array<std::uint64_t, mark_count / 64> marks_{};
};

}  // namespace backstop::schema
