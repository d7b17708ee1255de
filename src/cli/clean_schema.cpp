#include "backstop/cli/clean_schema.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/schema/schema.hpp"

namespace backstop::cli {
namespace {

void append_indented(std::string& out, json::Value value, std::size_t depth) {
  const auto is_nested = [](json::Value part) { return part.size() > 0; };
  if (value.size() == 0 || (value.is_array() && std::none_of(value.begin(), value.end(), is_nested))) {
    out += value.raw();
    return;
  }
  char before = value.raw().front();
  for (const json::Value part : value) {
    out += fmt::format("{}\n{:{}}", std::exchange(before, ','), "", 2 * depth + 2);
    if (value.is_object()) out += json::quote(part.key()) + ": ";
    append_indented(out, part, depth + 1);
  }
  out += fmt::format("\n{:{}}{}", "", 2 * depth, value.raw().back());
}

// Names in a schema may hold anything, and a terminal obeys control characters.
void print_note(std::string line) {
  std::ranges::replace_if(line, [](char c) { return static_cast<unsigned char>(c) < 0x20; }, '?');
  fmt::print(stderr, "{}\n", line);
}

}  // namespace

int clean_schema(std::string_view profile_name, std::string_view file_name, std::string_view text,
                 bool as_tool) {
  const auto profile = schema::profile_named(profile_name);
  if (!profile) {
    print_note(
        fmt::format("There is no profile \"{}\". Choose gemini, gemini-openapi, openai-strict, anthropic, "
                    "generic or prompt.",
                    profile_name));
    return 2;
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    print_note(fmt::format("{} is in UTF-16; save it as UTF-8.", file_name));
    return 1;
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  json::Document document;
  const auto root = document.parse(text);
  if (!root || (!root->is_object() && !root->is_bool())) {
    print_note(fmt::format("{} is not a JSON Schema: {}.", file_name,
                           root ? "its root is not an object" : root.error().message));
    return 1;
  }

  // Only Gemini's typed schemas write types in capitals.
  const std::string_view type = (*root)["type"].str();
  const auto compiled = schema::Schema::compile(
      text, type == to_lower(type) ? schema::Syntax::json_schema : schema::Syntax::gemini_typed,
      as_tool ? schema::Use::tool : schema::Use::response);
  const schema::Cleaned& cleaned = compiled->cleaned({.profile = *profile, .strict = true});
  std::string indented;
  append_indented(indented, *document.parse(cleaned.text, 8 * json::default_max_depth), 0);
  fmt::print("{}\n", indented);

  for (const std::string& change : cleaned.changes) print_note("changed: " + change);
  for (const auto& unchecked : compiled->unchecked()) print_note("not enforced: " + unchecked.reason);
  if (cleaned.changes.empty()) print_note("No constraint was dropped and nothing was reshaped.");
  return 0;
}

}  // namespace backstop::cli
