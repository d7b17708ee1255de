#pragma once

#include <iterator>
#include <ranges>
#include <string>
#include <string_view>

#include "backstop/core/json_splice.hpp"

// Google reads JSON as protocol buffers: a field has two spellings, and one item may stand for a list.
namespace backstop::dialect::gemini {

// Whether `key` is `name`, which is in camelCase, or its snake_case twin.
inline bool spells(std::string_view key, std::string_view name) {
  if (key.size() <= name.size()) return key == name;
  for (const char c : name) {
    const bool upper = c >= 'A' && c <= 'Z';
    const std::size_t size = upper ? 2 : 1;
    if (key.size() < size || (upper ? key[0] != '_' || key[1] != c - 'A' + 'a' : key[0] != c)) return false;
    key.remove_prefix(size);
  }
  return key.empty();
}

inline json::Value field(json::Value object, std::string_view name) {
  json::Value found;
  for (const json::Value member : object) {
    if (spells(member.key(), name) && (member || !found)) found = member;
  }
  return found;
}

// Keeps the caller's spelling where the field is there already.
inline void set_field(json::Splice& splice, json::Value object, std::string_view name, std::string value) {
  const json::Value own = field(object, name);
  splice.set(object, own.exists() ? own.key() : name, std::move(value));
}

inline std::ranges::subrange<json::Value::Iterator> items(json::Value list) {
  return {list.is_object() ? json::Value::Iterator(list.node()) : list.begin(), list.end()};
}

inline json::Value last_item(json::Value list) { return list.is_object() ? list : list.back(); }

}  // namespace backstop::dialect::gemini
