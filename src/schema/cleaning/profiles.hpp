#pragma once

#include <cstddef>
#include <string_view>

#include "schema/graph/graph.hpp"
#include "schema/word_list.hpp"

namespace backstop::schema {

// What one provider's schemas can say. The cleaner knows providers through this alone.
struct Abilities {
  enum class Refs { none, for_recursion, wherever_shared };
  static constexpr std::size_t no_limit = SIZE_MAX;

  bool strict = false;        // the provider has a strict mode, and these are its rules
  bool object_root = false;   // of a response; a tool's root is always an object
  bool open_values = true;    // maps, free-form objects and values of any type
  bool all_required = false;  // no optional properties
  bool tuples = false;
  bool typed = false;  // Gemini's Schema message: nullable, propertyOrdering, no additionalProperties
  Refs refs = Refs::none;
  bool recursion_only_if_optional = false;
  bool root_ref = false;  // "$ref": "#"
  Types enum_types = types::string | types::number | types::boolean;
  WordList keywords;   // the constraints that it is sent
  WordList tolerated;  // others that it accepts from a caller who wrote for it
  WordList formats;
  std::size_t most_min_items = no_limit;

  std::size_t most_optional = no_limit;
  std::size_t most_unions = no_limit;
  std::size_t most_properties = no_limit;
  std::size_t most_levels = no_limit;
  std::size_t most_enum_values = no_limit;
  std::size_t most_characters = no_limit;            // of names and enumerated strings
  std::size_t most_long_enum_characters = no_limit;  // in one enumeration of over 250 strings

  bool takes(const Rule& rule) const;
  bool takes_enum(std::size_t values, std::size_t characters) const {
    return values <= 250 || characters <= most_long_enum_characters;
  }
};

const Abilities& abilities_of(Profile profile);
// OpenAI and Anthropic without strictness.
const Abilities& ordinary_abilities();

// The name of a constraint on a number, a string or an array's size; else empty.
std::string_view constraint_name(Keyword keyword);

// Why a strict mode would refuse this schema; empty if it would not.
std::string objection_to(const Graph& graph, const Abilities& abilities, Use use);

}  // namespace backstop::schema
