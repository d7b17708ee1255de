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
  std::size_t at = 0;
  for (const char c : name) {
    const bool upper = c >= 'A' && c <= 'Z';
    if (upper && (at == key.size() || key[at++] != '_')) return false;
    if (at == key.size() || key[at++] != (upper ? c - 'A' + 'a' : c)) return false;
  }
  return at == key.size();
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
