#include "schema/graph/graph.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "backstop/core/text.hpp"

namespace backstop::schema {
namespace {

std::string pointer_to(json::Value target, json::Value from) {
  std::string pointer = "#";
  while (from.node() != target.node()) {
    std::size_t index = 0;
    auto child = from.begin();
    for (; (*child).node() + (*child).node()->span <= target.node(); ++child) ++index;
    pointer += '/';
    pointer += from.is_array() ? std::to_string(index) : excerpt((*child).key(), 60);
    from = *child;
  }
  return excerpt(pointer, 300);
}

}  // namespace

std::vector<types::Named> types::split(Types set) {
  std::vector<Named> parts;
  for (const Named& type : named) {
    if ((set & (type.set == number ? fraction : type.set)) == 0) continue;
    parts.push_back(type);
    set &= ~type.set;
  }
  return parts;
}

Types types::of(json::Value value) {
  if (value.is_string()) return string;
  if (value.is_number()) return is_integer(value) ? integer : fraction;
  if (value.is_object()) return object;
  if (value.is_array()) return array;
  return value.is_bool() ? boolean : null;
}

bool types::admit(Types allowed, json::Value value) {
  // Whether a number is whole is the one costly question.
  if (value.is_number() && (allowed & number) == number) return true;
  return (allowed & of(value)) != 0;
}

Types subject_of(Keyword keyword) {
  using enum Keyword;
  if (keyword == plain_integer || (keyword >= minimum && keyword <= multiple_of)) return types::number;
  if (keyword >= min_length && keyword <= format) return types::string;
  if ((keyword >= min_items && keyword <= contains) || keyword == items || keyword == unevaluated_items) {
    return types::array;
  }
  if ((keyword >= min_properties && keyword <= members) || keyword == dependent_schema ||
      keyword == unevaluated_properties) {
    return types::object;
  }
  return types::all;
}

std::vector<json::Value> Rule::choices() const {
  if (value.key() == "const") return {value};
  return {value.begin(), value.end()};
}

bool Rule::allows(json::Value choice) const {
  constexpr std::size_t few = 16;
  if (!choice.is_string()) return !others.empty() && std::ranges::binary_search(others, canonical(choice));
  const std::string_view text = choice.str();
  if (names.size() > few) return std::ranges::binary_search(names, text);
  return std::ranges::any_of(names, [&](std::string_view name) { return same_name(name, text); });
}

const Rule* Node::rule(Keyword keyword) const {
  const auto found = std::ranges::lower_bound(rules, keyword, {}, &Rule::keyword);
  return found == rules.end() || found->keyword != keyword ? nullptr : &*found;
}

const Node* Node::property(std::string_view name) const {
  if (!sorted_properties.empty()) {
    const auto found = std::ranges::lower_bound(sorted_properties, name, {}, &Property::name);
    return found == sorted_properties.end() || found->name != name ? nullptr : found->node;
  }
  const auto found = std::ranges::find(properties, name, &Property::name);
  return found == properties.end() ? nullptr : found->node;
}

Nodes conjuncts(const Nodes& nodes) {
  Nodes all;
  std::unordered_set<const Node*> seen;
  for (Nodes pending(nodes.rbegin(), nodes.rend()); !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (node->shared && !seen.insert(node).second) continue;
    all.push_back(node);
    for (const Rule& rule : std::views::reverse(node->rules)) {
      if (rule.keyword != Keyword::ref && rule.keyword != Keyword::all_of) continue;
      pending.insert(pending.end(), rule.nodes.rbegin(), rule.nodes.rend());
    }
  }
  return all;
}

std::size_t Graph::bytes() const {
  constexpr std::size_t deque_overhead = 600;
  std::size_t bytes = deque_overhead + heap_bytes(unchecked);
  for (const Node& node : nodes) {
    bytes += sizeof(Node) * 9 / 8 + heap_bytes(node.rules) + heap_bytes(node.properties) +
             heap_bytes(node.sorted_properties) + heap_bytes(node.pattern_properties) +
             heap_bytes(node.first_items);
    for (const Rule& rule : node.rules) {
      bytes += heap_bytes(rule.nodes) + heap_bytes(rule.names) + heap_bytes(rule.others);
      for (const std::string& other : rule.others) bytes += heap_bytes(other);
    }
  }
  for (const Pattern& pattern : patterns) bytes += 2 * sizeof(Pattern) + pattern.bytes();
  for (const Schema::Unchecked& each : unchecked) bytes += heap_bytes(each.reason);
  return bytes;
}

void Graph::give_up(Node& node, json::Value keyword, std::string_view why) {
  node.unchecked = true;
  std::string name = keyword.key().empty() ? "schema" : excerpt(keyword.key(), 60);
  constexpr std::size_t most_listed = 16;
  if (unchecked.size() == most_listed ||
      std::ranges::find(unchecked, name, &Schema::Unchecked::keyword) != unchecked.end()) {
    return;
  }
  unchecked.push_back({std::move(name), fmt::format("{} {}", pointer_to(keyword, root().source), why)});
}

}  // namespace backstop::schema
