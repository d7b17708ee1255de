#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "backstop/core/json.hpp"
#include "backstop/schema/schema.hpp"
#include "schema/graph/decimal.hpp"
#include "schema/graph/formats.hpp"
#include "schema/graph/pattern.hpp"

// A schema of any draft, lowered to one vocabulary with its references resolved. The validator, the messages
// and the cleaner all read this, so they agree on what a schema means.
namespace backstop::schema {

// A set of JSON types. Numbers are split in two so that sets can be intersected.
using Types = unsigned;
namespace types {
inline constexpr Types string = 1, integer = 2, fraction = 4, boolean = 8, object = 16, array = 32, null = 64;
inline constexpr Types number = integer | fraction, all = 127;

struct Named {
  Types set;
  std::string_view name;
};
inline constexpr std::array<Named, 7> named{{{string, "string"},
                                             {number, "number"},
                                             {integer, "integer"},
                                             {boolean, "boolean"},
                                             {object, "object"},
                                             {array, "array"},
                                             {null, "null"}}};
// The fewest named types that cover `set`.
std::vector<Named> split(Types set);
Types of(json::Value value);
bool admit(Types allowed, json::Value value);
}  // namespace types

enum class Keyword : std::uint8_t {
  type,
  plain_integer,  // draft 4, where 1.0 is no integer
  enumeration,    // also const
  minimum,
  maximum,
  exclusive_minimum,
  exclusive_maximum,
  multiple_of,
  min_length,
  max_length,
  pattern,
  format,
  min_items,
  max_items,
  unique_items,
  contains,
  min_properties,
  max_properties,
  required,
  dependent_required,
  property_names,
  members,  // properties, patternProperties and additionalProperties
  items,    // also prefixItems and additionalItems
  ref,
  all_of,
  any_of,
  one_of,
  negation,
  conditional,
  dependent_schema,
  unevaluated_properties,
  unevaluated_items,
};

// The types of value that a keyword says anything about.
Types subject_of(Keyword keyword);
// Whether its subschemas apply to the value itself, not to a part of it.
inline bool applies_in_place(Keyword keyword) {
  return keyword >= Keyword::ref && keyword <= Keyword::dependent_schema;
}

struct Node;
struct PreparedRule;
inline constexpr std::uint64_t unbounded = UINT64_MAX;

struct Rule {
  Keyword keyword;
  json::Value value;               // as written; its key is the keyword's name
  double bound = 0;                // `value`, rounded
  std::uint64_t count = 0;         // a length, a number of items or a set of types
  std::uint64_t most = unbounded;  // maxContains
  const Pattern* pattern = nullptr;
  const Format* format = nullptr;
  const PreparedRule* prepared = nullptr;  // set by the Validator
  std::vector<Node*> nodes;                // for a conditional: if, then, else
  std::vector<std::string_view> names;     // required names, or an enumeration's strings, sorted
  std::vector<std::string> others;         // an enumeration's other values, canonical and sorted

  std::vector<json::Value> choices() const;  // of an enumeration, as written
  bool allows(json::Value choice) const;
};

struct Node {
  struct Property {
    std::string_view name;
    Node* node;
  };
  struct PatternProperty {
    const Pattern* pattern;
    Node* node;
  };

  json::Value source;
  std::size_t index = 0;
  bool never = false;      // the schema `false`
  bool nullable = false;   // null passes, whatever the rules say
  bool shared = false;     // the target of a reference
  bool unchecked = false;  // it, or a schema below it, lost a keyword
  std::vector<Rule> rules;

  std::vector<Property> properties;
  std::vector<Property> sorted_properties;  // only of a long list
  std::vector<PatternProperty> pattern_properties;
  Node* other_properties = nullptr;
  std::vector<Node*> first_items;
  Node* other_items = nullptr;

  const Rule* rule(Keyword keyword) const;
  const Node* property(std::string_view name) const;
  const Node* item(std::size_t at) const { return at < first_items.size() ? first_items[at] : other_items; }
  bool accepts_all() const { return !never && rules.empty(); }
};

using Nodes = std::vector<const Node*>;

// `nodes` and all that they bring in through $ref and allOf, each once. A value must satisfy every one.
Nodes conjuncts(const Nodes& nodes);

// The memory behind a vector or a string, with what an allocator rounds up.
template <class Container>
std::size_t heap_bytes(const Container& container) {
  if (container.capacity() == Container().capacity()) return 0;
  // NOLINTNEXTLINE(bugprone-sizeof-expression): an element may well be a pointer
  return 8 + container.capacity() * sizeof(container.front()) * 9 / 8;
}

struct Graph {
  std::deque<Node> nodes;  // the root is first
  std::list<Pattern> patterns;
  std::vector<Schema::Unchecked> unchecked;

  const Node& root() const { return nodes.front(); }
  std::size_t bytes() const;
  // Notes that `keyword`, a member of `node`, is not enforced.
  void give_up(Node& node, json::Value keyword, std::string_view why);
};

// The graph refers to the document of `root`.
Graph lower(json::Value root);

// Cuts reference cycles that never reach a value, and weakens the keywords that an unchecked subschema
// would turn against valid values.
void make_sound(Graph& graph);

}  // namespace backstop::schema
