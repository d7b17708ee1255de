#include <algorithm>

#include "schema/graph/graph.hpp"

namespace backstop::schema {
namespace {

// Follows the keywords that apply a schema to the same value, and drops each reference that closes a
// cycle or makes the chain too long to follow on the stack.
class CycleCutter {
 public:
  explicit CycleCutter(Graph& graph) : graph_(graph), heights_(graph.nodes.size(), unvisited) {
    for (Node& node : graph.nodes) visit(node, 0);
  }

 private:
  static constexpr int unvisited = -1;
  static constexpr int open = -2;
  static constexpr int longest_chain = 200;

  // The length of the longest chain from `node`, or `open` if it is part of the chain being followed.
  int visit(Node& node, int depth) {
    if (heights_[node.index] != unvisited) return heights_[node.index];
    heights_[node.index] = open;
    int height = 0;
    std::erase_if(node.rules, [&](const Rule& rule) {
      if (!applies_in_place(rule.keyword)) return false;
      const bool is_reference = rule.keyword == Keyword::ref;
      for (Node* next : rule.nodes) {
        const int below = is_reference && depth > longest_chain ? depth : visit(*next, depth + 1);
        if (below == open) {
          graph_.give_up(node, rule.value,
                         "leads back to itself without entering a property or an item; remove the cycle");
          return true;
        }
        if (is_reference && below > longest_chain) {
          graph_.give_up(node, rule.value, "is part of a chain of over 200 references; point at its end");
          return true;
        }
        height = std::max(height, below + 1);
      }
      return false;
    });
    return heights_[node.index] = height;
  }

  Graph& graph_;
  std::vector<int> heights_;
};

void spread_unchecked(Graph& graph) {
  std::vector<std::vector<Node*>> parents(graph.nodes.size());
  std::vector<Node*> pending;
  for (Node& node : graph.nodes) {
    const auto link = [&](const Node* child) {
      if (child != nullptr) parents[child->index].push_back(&node);
    };
    for (const Rule& rule : node.rules) std::ranges::for_each(rule.nodes, link);
    for (const auto& property : node.properties) link(property.node);
    for (const auto& property : node.pattern_properties) link(property.node);
    std::ranges::for_each(node.first_items, link);
    link(node.other_properties);
    link(node.other_items);
    if (node.unchecked) pending.push_back(&node);
  }
  while (!pending.empty()) {
    const Node* node = pending.back();
    pending.pop_back();
    for (Node* parent : parents[node->index]) {
      if (!std::exchange(parent->unchecked, true)) pending.push_back(parent);
    }
  }
}

// A subschema that lost a keyword accepts too much, so nothing may be refused for matching it.
void weaken(Node& node) {
  for (Rule& rule : node.rules) {
    if (std::ranges::none_of(rule.nodes, &Node::unchecked)) continue;
    if (rule.keyword == Keyword::one_of) rule.keyword = Keyword::any_of;
    if (rule.keyword == Keyword::contains) rule.most = unbounded;
  }
  std::erase_if(node.rules, [](const Rule& rule) {
    if (rule.keyword == Keyword::negation || rule.keyword == Keyword::conditional) {
      return rule.nodes.front()->unchecked;
    }
    return rule.keyword == Keyword::unevaluated_properties || rule.keyword == Keyword::unevaluated_items;
  });
}

}  // namespace

void make_sound(Graph& graph) {
  const CycleCutter cutter(graph);
  if (graph.unchecked.empty()) return;
  spread_unchecked(graph);
  for (Node& node : graph.nodes) {
    if (node.unchecked) weaken(node);
  }
}

}  // namespace backstop::schema
