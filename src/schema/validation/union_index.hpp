#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "schema/graph/graph.hpp"

namespace backstop::schema {

// Finds the few branches of a long union that a value can match, by the constants that tell them apart:
// the value's own, or those of one property.
class UnionIndex {
 public:
  // Nothing if the union is short, or constants do not tell its branches apart.
  static std::optional<UnionIndex> of(const Rule& rule);

  // Nothing if the value lacks the property, and so may match any branch.
  std::optional<Nodes> candidates(json::Value value) const;
  std::size_t bytes() const;

 private:
  UnionIndex(const Rule& rule, std::optional<std::string_view> property);

  std::optional<std::string_view> property_;
  std::unordered_multimap<std::string, const Node*> by_constant_;
  Nodes without_constant_;
};

}  // namespace backstop::schema
