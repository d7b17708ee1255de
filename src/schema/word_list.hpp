#pragma once

#include <string_view>

namespace backstop::schema {

// Words separated by spaces.
struct WordList {
  std::string_view words;

  bool has(std::string_view word) const {
    if (word.empty() || word.find(' ') != word.npos) return false;
    for (std::size_t at = words.find(word); at != words.npos; at = words.find(word, at + 1)) {
      const std::size_t end = at + word.size();
      if ((at == 0 || words[at - 1] == ' ') && (end == words.size() || words[end] == ' ')) return true;
    }
    return false;
  }
};

}  // namespace backstop::schema
