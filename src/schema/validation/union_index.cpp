#include "schema/validation/union_index.hpp"

#include <algorithm>

namespace backstop::schema {
namespace {

// `node` and the schemas that always apply with it. None if one of them lets null pass unchecked.
Nodes binding_parts(const Node& node) {
  Nodes parts = conjuncts({&node});
  count_work(Budget::subschema_cost * parts.size());
  if (std::ranges::any_of(parts, &Node::nullable)) parts.clear();
  return parts;
}

// The enumeration that a branch sets for the value itself, or for its `property`.
const Rule* constants_of(const Node& branch, std::optional<std::string_view> property) {
  for (const Node* part : binding_parts(branch)) {
    const Rule* constants = nullptr;
    if (!property) {
      constants = part->rule(Keyword::enumeration);
    } else if (const Node* schema = part->property(*property)) {
      constants = constants_of(*schema, std::nullopt);
    }
    if (constants != nullptr) return constants;
  }
  return nullptr;
}

}  // namespace

UnionIndex::UnionIndex(const Rule& rule, std::optional<std::string_view> property) : property_(property) {
  for (const Node* branch : rule.nodes) {
    const Rule* constants = constants_of(*branch, property);
    // Branches can share one enumeration, so copying a long one for each would be quadratic.
    constexpr std::size_t most_constants = 16;
    if (constants == nullptr || constants->names.size() + constants->others.size() > most_constants) {
      without_constant_.push_back(branch);
      continue;
    }
    std::vector<std::string> keys;
    for (const json::Value choice : constants->choices()) {
      std::string key = canonical(choice);
      count_work(2 * Budget::subschema_cost + key.size());
      if (std::ranges::count(keys, key) == 0) by_constant_.emplace(keys.emplace_back(std::move(key)), branch);
    }
  }
}

std::optional<UnionIndex> UnionIndex::of(const Rule& rule) {
  constexpr std::size_t fewest_branches = 6;
  constexpr std::size_t most_tags_tried = 4;
  if (rule.nodes.size() < fewest_branches) return std::nullopt;
  const Node& sample = *rule.nodes[rule.nodes.size() / 2];
  std::vector<std::optional<std::string_view>> tags{std::nullopt};
  for (const Node* part : binding_parts(sample)) {
    for (const auto& [name, schema] : part->properties) {
      if (tags.size() < most_tags_tried && constants_of(*schema, std::nullopt) != nullptr)
        tags.emplace_back(name);
    }
  }
  for (const auto& tag : tags) {
    const Rule* constants = constants_of(sample, tag);
    if (constants == nullptr || constants->choices().empty()) continue;
    UnionIndex index(rule, tag);
    const std::size_t alike = index.by_constant_.count(canonical(constants->choices().front()));
    if (2 * (alike + index.without_constant_.size()) <= rule.nodes.size()) return index;
  }
  return std::nullopt;
}

std::optional<Nodes> UnionIndex::candidates(json::Value value) const {
  const json::Value tag = property_ ? value[*property_] : value;
  if (!tag.exists()) return std::nullopt;
  count_work(Budget::subschema_cost + tag.raw().size());
  Nodes branches = without_constant_;
  for (auto [entry, end] = by_constant_.equal_range(canonical(tag)); entry != end; ++entry) {
    branches.push_back(entry->second);
  }
  return branches;
}

std::size_t UnionIndex::bytes() const {
  constexpr std::size_t bytes_per_entry = 80;
  std::size_t bytes = sizeof(void*) * without_constant_.capacity();
  for (const auto& entry : by_constant_) bytes += bytes_per_entry + entry.first.size();
  return bytes;
}

}  // namespace backstop::schema
