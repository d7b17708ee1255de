#include "schema/cleaning/profiles.hpp"

#include <algorithm>
#include <array>

namespace backstop::schema {
namespace {

using Refs = Abilities::Refs;

struct ProfileRow {
  Profile profile;
  std::string_view name;
  std::optional<Profile> next_for_response;
  std::optional<Profile> next_for_tool;
  Abilities abilities;
};

constexpr std::array<ProfileRow, 6> profile_table{{
    {Profile::gemini,
     "gemini",
     Profile::gemini_openapi,
     Profile::gemini_openapi,
     {.tuples = true,
      .refs = Refs::wherever_shared,
      .recursion_only_if_optional = true,
      .enum_types = types::string | types::number,
      .keywords = {"minimum maximum minItems maxItems format default"},
      .formats = {"date-time date time"}}},
    {Profile::gemini_openapi,
     "gemini-openapi",
     Profile::prompt,
     std::nullopt,
     {.open_values = false,
      .typed = true,
      .enum_types = types::string,
      .keywords = {"minimum maximum minItems maxItems format"},
      .formats = {"date-time"}}},
    {Profile::openai_strict,
     "openai-strict",
     Profile::generic,
     Profile::generic,
     {.strict = true,
      .object_root = true,
      .open_values = false,
      .all_required = true,
      .refs = Refs::wherever_shared,
      .root_ref = true,
      .keywords =
          {"minimum maximum exclusiveMinimum exclusiveMaximum multipleOf pattern format minItems maxItems"},
      .tolerated = {"minLength maxLength default pattern"},
      .formats = {"date-time time date duration email hostname ipv4 ipv6 uuid"},
      .most_properties = 5000,
      .most_levels = 10,
      .most_enum_values = 1000,
      .most_characters = 120'000,
      .most_long_enum_characters = 15'000}},
    {Profile::anthropic,
     "anthropic",
     Profile::prompt,
     Profile::generic,
     {.strict = true,
      .object_root = true,
      .open_values = false,
      .keywords = {"pattern format minItems default"},
      .tolerated = {"allOf"},
      .formats = {"date-time time date duration email hostname ipv4 ipv6 uuid uri"},
      .most_min_items = 1,
      .most_optional = 24,
      .most_unions = 16}},
    // What vLLM, llama.cpp and Ollama all turn into a grammar.
    {Profile::generic,
     "generic",
     Profile::prompt,
     std::nullopt,
     {.refs = Refs::for_recursion,
      .keywords = {"minimum maximum minItems maxItems format default"},
      .formats = {"date-time date time uuid"}}},
    {Profile::prompt, "prompt", std::nullopt, std::nullopt, {}},
}};

const ProfileRow& row_of(Profile profile) { return profile_table.at(static_cast<std::size_t>(profile)); }

}  // namespace

std::string_view name_of(Profile profile) { return row_of(profile).name; }

std::optional<Profile> profile_named(std::string_view name) {
  const auto* row = std::ranges::find(profile_table, name, &ProfileRow::name);
  return row == profile_table.end() ? std::nullopt : std::optional(row->profile);
}

std::optional<Profile> plainer_than(Profile rejected, Use use) {
  return use == Use::tool ? row_of(rejected).next_for_tool : row_of(rejected).next_for_response;
}

const Abilities& abilities_of(Profile profile) { return row_of(profile).abilities; }

const Abilities& ordinary_abilities() {
  static constexpr Abilities ordinary{
      .object_root = true,
      .refs = Refs::wherever_shared,
      .keywords = {"minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minLength maxLength pattern "
                   "format minItems maxItems uniqueItems default"},
      .formats = {"date-time time date duration email hostname ipv4 ipv6 uuid uri"}};
  return ordinary;
}

std::string_view constraint_name(Keyword keyword) {
  constexpr auto names = std::to_array<std::string_view>(
      {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength",
       "pattern", "format", "minItems", "maxItems", "uniqueItems"});
  if (keyword < Keyword::minimum || keyword > Keyword::unique_items) return {};
  return names.at(static_cast<std::size_t>(keyword) - static_cast<std::size_t>(Keyword::minimum));
}

bool Abilities::takes(const Rule& rule) const {
  if (!keywords.has(constraint_name(rule.keyword))) return false;
  if (rule.keyword == Keyword::pattern) return rule.pattern->is_plain();
  if (rule.keyword == Keyword::format) return formats.has(rule.value.str());
  return rule.keyword != Keyword::min_items || rule.count <= most_min_items;
}

}  // namespace backstop::schema
