#pragma once

#include <forward_list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "schema/budget.hpp"
#include "schema/graph/graph.hpp"

namespace backstop::schema {

// Prepares a graph's rules for checking: as valijson's constraints, or with an index. Safe to share between
// threads.
class Validator {
 public:
  explicit Validator(Graph& graph);
  ~Validator();

  std::size_t bytes() const { return bytes_; }

 private:
  friend class Run;
  json::Value source_;
  std::vector<std::unique_ptr<PreparedRule>> prepared_;
  std::size_t bytes_ = 0;
};

// The branches of a union that `value` can match; nothing if it can match any.
std::optional<Nodes> possible_branches(const Rule& rule, json::Value value);

// Questions about one value and its parts, under one budget. Once that is exhausted the answers mean nothing.
class Run {
 public:
  Run(const Validator& validator, json::Value whole);

  bool accepts(const Node& node, json::Value value) {
    // Most subschemas state a type and nothing else.
    const bool only_type =
        node.rules.size() == 1 && node.rules.front().keyword == Keyword::type && !node.nullable;
    if (!only_type) return accepts_by_rules(node, value);
    count_work(Budget::member_cost);
    return types::admit(static_cast<Types>(node.rules.front().count), value);
  }
  bool accepts_name(const Node& node, std::string_view name);
  std::vector<const Rule*> broken_rules(const Node& node, json::Value value);

  // The members or items of `value` that no keyword of `node` but its own unevaluated* has looked at.
  std::vector<json::Value> unevaluated(const Node& node, json::Value value);

  Budget budget;

 private:
  using Question = std::pair<const Node*, const json::Node*>;
  struct QuestionHash {
    std::size_t operator()(const Question& question) const noexcept {
      return question.first->index * 0x9E3779B97F4A7C15 + std::hash<const void*>()(question.second);
    }
  };

  bool accepts_by_rules(const Node& node, json::Value value);
  bool satisfies(const Node& node, const Rule& rule, json::Value value);

  std::size_t depth_ = 0;
  std::size_t steps_before_remembering_;
  std::unordered_map<Question, bool, QuestionHash> answers_;
  // A property's name as a value, at an address of its own.
  struct Name {
    json::Node node{};
    json::Texts texts;
  };
  std::forward_list<Name> names_;
};

// The keywords that valijson lacks, gets wrong or checks in more than linear time.
bool holds(const Node& node, const Rule& rule, json::Value value, Run& run);

// Calls `apply` with each schema that `node` sets for the property `name`, until it returns false.
template <class Apply>
bool for_each_schema_of(const Node& node, std::string_view name, Budget& budget, Apply apply) {
  const Node* declared = node.property(name);
  if (declared != nullptr && !apply(*declared)) return false;
  bool matched = declared != nullptr;
  for (const auto& [pattern, schema] : node.pattern_properties) {
    if (!pattern->found_in(name, budget)) continue;
    matched = true;
    if (!apply(*schema)) return false;
  }
  return matched || node.other_properties == nullptr || apply(*node.other_properties);
}

std::vector<std::string_view> missing_names(const Rule& rule, json::Value object);
std::size_t character_count(std::string_view text);
// The positions of the first two equal items.
std::optional<std::pair<std::size_t, std::size_t>> repeated_item(json::Value array);

}  // namespace backstop::schema
