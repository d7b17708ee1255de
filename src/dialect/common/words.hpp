#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>

#include "backstop/core/text.hpp"

namespace backstop::dialect {

using Words = std::initializer_list<std::string_view>;

inline bool is_one_of(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

inline bool contains_any(std::string_view text, Words parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return contains(text, part); });
}

// Whether `key` is `name`, which is in lower case, but for case and underscores. Google takes topP and top_p,
// and servers written in Go take Model for model.
inline bool is_spelling(std::string_view key, std::string_view name) {
  if (key.size() < name.size()) return false;
  for (const char wanted : name) {
    while (key.starts_with('_')) key.remove_prefix(1);
    if (key.empty()) return false;
    // Go also folds the long s and the Kelvin sign.
    const std::string_view twin = wanted == 's' ? "\u017F" : "\u212A";
    if (key.front() == wanted || key.front() == wanted - 'a' + 'A') {
      key.remove_prefix(1);
    } else if ((wanted == 's' || wanted == 'k') && key.starts_with(twin)) {
      key.remove_prefix(twin.size());
    } else {
      return false;
    }
  }
  return key.empty();
}

inline bool is_any_spelling(std::string_view key, Words names) {
  return std::ranges::any_of(names, [&](std::string_view name) { return is_spelling(key, name); });
}

// Whether `name` is `model`, alone or after a prefix such as models/ or a provider's name.
inline bool is_model_named(std::string_view name, std::string_view model) {
  return name == model || (name.ends_with(model) && name[name.size() - model.size() - 1] == '/');
}

inline std::string_view first_known(std::string_view a, std::string_view b) { return a.empty() ? b : a; }

inline std::string concat(Words pieces) {
  std::string text;
  for (const std::string_view piece : pieces) text += piece;
  return text;
}

// A row of a table from a provider's word to what it means.
template <class T>
struct Named {
  std::string_view name;
  T value;
};

template <class Table, class T>
T look_up(const Table& table, std::string_view name, T otherwise) {
  for (const Named<T>& row : table) {
    if (row.name == name) return row.value;
  }
  return otherwise;
}

// The first word for `value`.
template <class Table, class T>
std::string_view name_in(const Table& table, T value, std::string_view otherwise) {
  for (const Named<T>& row : table) {
    if (row.value == value) return row.name;
  }
  return otherwise;
}

}  // namespace backstop::dialect
