#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "backstop/core/json_splice.hpp"

// Names and ids in forms that every provider takes. Each form depends on the original alone, so it is the
// same on every turn and at every replica, and prompt caches keep working.
namespace backstop::dialect {

// At most 64 letters, digits, underscores and hyphens, of which the first is a letter or an underscore.
bool is_plain_tool_name(std::string_view name);
std::string plain_tool_name(std::string_view name);
// The same, without hyphens.
bool is_plain_parameter_name(std::string_view name);
std::string plain_parameter_name(std::string_view name);

// Nine letters and digits, as Mistral's models demand.
std::string short_call_id(std::string_view id);

// Calls `visit` with each member of a `properties` in `schema`, at any depth, whose name is not plain.
void for_each_odd_parameter(json::Value schema, const std::function<void(json::Value)>& visit);

// `value` as JSON, with the keys of its objects passed through `rename`.
std::string with_keys_renamed(json::Value value, const std::function<std::string(std::string_view)>& rename);

struct Renaming {
  bool tools = false;
  bool parameters = false;
};
// Makes the names plain throughout a request of any dialect: in declarations, tool choice and history.
void make_names_plain(json::Value request, Renaming renaming, json::Splice& splice);

}  // namespace backstop::dialect
