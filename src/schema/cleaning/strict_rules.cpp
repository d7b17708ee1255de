#include <fmt/format.h>

#include <algorithm>

#include "backstop/core/text.hpp"
#include "schema/cleaning/profiles.hpp"
#include "schema/validation/validator.hpp"

namespace backstop::schema {
namespace {

// Holds a schema to the rules of a strict mode.
class Inspection {
 public:
  Inspection(const Graph& graph, const Abilities& abilities)
      : abilities_(abilities), sizes_(graph.nodes.size()) {
    const Size size = visit(graph.root(), 0);
    limit(size.levels, abilities.most_levels, "levels of nesting");
    limit(size.optional, abilities.most_optional, "optional properties");
    limit(size.unions, abilities.most_unions, "unions");
    limit(properties_, abilities.most_properties, "properties");
    limit(enum_values_, abilities.most_enum_values, "enumerated values");
    limit(characters_, abilities.most_characters, "characters in names and enumerated values");
  }

  std::string objection;

 private:
  // With references expanded.
  struct Size {
    std::size_t levels = 0;
    std::size_t optional = 0;
    std::size_t unions = 0;
    bool open = false;
    bool done = false;
  };

  void require(bool holds, std::string_view otherwise) {
    if (!holds && objection.empty()) objection = otherwise;
  }
  void limit(std::size_t count, std::size_t most, std::string_view what) {
    if (count > most) require(false, fmt::format("it has more than {} {}", most, what));
  }

  Size visit(const Node& node, std::size_t depth) {
    Size& known = sizes_[node.index];
    require(depth < 300, "it nests too deeply");
    require(!known.open || abilities_.refs != Abilities::Refs::none, "it is recursive");
    if (known.done || known.open || !objection.empty()) return known;
    known.open = true;
    Size size{.done = true};
    const auto include = [&](const Node& part, std::size_t levels) {
      constexpr std::size_t plenty = 1'000'000;
      const Size below = visit(part, depth + 1);
      size.levels = std::max(size.levels, below.levels + levels);
      size.optional = std::min(plenty, size.optional + below.optional);
      size.unions = std::min(plenty, size.unions + below.unions);
    };
    check_keywords(node);
    for (const Rule& rule : node.rules) {
      for (const Node* part : rule.nodes) include(*part, 0);
      if (rule.keyword == Keyword::any_of || (rule.keyword == Keyword::type && rule.value.size() > 1))
        ++size.unions;
    }
    const Rule* type = node.rule(Keyword::type);
    const Types set = type == nullptr ? 0 : static_cast<Types>(type->count);
    if ((set & (types::object | types::array)) != 0) size.levels = std::max<std::size_t>(size.levels, 1);
    if ((set & types::object) != 0) size.optional += check_object(node);
    for (const auto& property : node.properties) include(*property.node, 1);
    if ((set & types::array) != 0) require(node.other_items != nullptr, "an array has no items");
    if (node.other_items != nullptr) include(*node.other_items, 1);
    return known = size;
  }

  void check_keywords(const Node& node) {
    constexpr WordList common{
        "type title description properties required additionalProperties items enum const anyOf $ref $defs "
        "definitions $schema $id"};
    for (const json::Value member : node.source) {
      const std::string_view name = member.key();
      if (!common.has(name) && !abilities_.keywords.has(name) && !abilities_.tolerated.has(name)) {
        require(false, fmt::format("it uses {}", excerpt(name, 60)));
      }
      require(member || name == "const" || name == "default", "a keyword is null");
      require(!name.starts_with("exclusiveM") || member.is_number(), "a bound is a flag");
    }
    bool typed = false;
    for (const Rule& rule : node.rules) {
      const std::string_view name = constraint_name(rule.keyword);
      require(name.empty() || abilities_.takes(rule) || abilities_.tolerated.has(name),
              "a constraint is too rich");
      typed = typed || rule.keyword == Keyword::type || applies_in_place(rule.keyword);
      if (rule.keyword == Keyword::type)
        require(rule.value.raw() == to_lower(rule.value.raw()), "a type is in capitals");
      if (rule.keyword == Keyword::enumeration) count_enumeration(rule);
      if (rule.keyword == Keyword::ref) {
        require(abilities_.all_required ? node.source.size() == 1 : node.rules.size() == 1,
                "a $ref has siblings");
      }
      if (rule.keyword == Keyword::any_of) require(node.rules.size() == 1, "an anyOf has siblings");
    }
    require(typed && node.first_items.empty(), "a value has no single type");
  }

  void count_enumeration(const Rule& rule) {
    std::size_t characters = 0;
    for (const std::string_view name : rule.names) characters += character_count(name);
    characters_ += characters;
    enum_values_ += rule.names.size() + rule.others.size();
    require(abilities_.takes_enum(rule.names.size(), characters), "an enumeration is too long");
    require((rule.count & (types::object | types::array)) == 0, "an enumeration holds objects or arrays");
  }

  // Gives the number of optional properties.
  std::size_t check_object(const Node& node) {
    require(node.source["additionalProperties"].is_false(), "an object is open");
    const Rule* required = node.rule(Keyword::required);
    const std::size_t count = required == nullptr ? 0 : required->names.size();
    for (std::size_t i = 0; i < count; ++i) {
      require(node.property(required->names[i]) != nullptr, "a required property is not declared");
    }
    properties_ += node.properties.size();
    for (const auto& property : node.properties) characters_ += character_count(property.name);
    const std::size_t optional = node.properties.size() - std::min(count, node.properties.size());
    require(optional == 0 || !abilities_.all_required, "a property is optional");
    return optional;
  }

  const Abilities& abilities_;
  std::vector<Size> sizes_;
  std::size_t properties_ = 0;
  std::size_t enum_values_ = 0;
  std::size_t characters_ = 0;
};

}  // namespace

std::string objection_to(const Graph& graph, const Abilities& abilities, Use use) {
  if (!graph.unchecked.empty()) return graph.unchecked.front().reason;
  const bool object_root = graph.root().source["type"].str() == "object";
  if (!object_root && (use == Use::tool || abilities.all_required)) return "its root is not an object";
  return Inspection(graph, abilities).objection;
}

}  // namespace backstop::schema
