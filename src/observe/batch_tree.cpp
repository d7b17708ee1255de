#include "observe/batch_tree.hpp"

#include <algorithm>
#include <tuple>

namespace backstop::observe {
namespace {

bool holds_item(const BatchPart& part, std::size_t item) {
  return item >= part.first_item && item < part.first_item + part.item_count;
}

// An outage or a rate limit is not the items' doing.
bool defeated_the_model(const RequestRecord& request, const PartNode& part) {
  const auto was_defeated = [&](std::size_t attempt) {
    const std::optional<FailureKind> kind = request.attempts[attempt].failure;
    return kind == FailureKind::truncated || kind == FailureKind::context_length ||
           kind == FailureKind::timeout || kind == FailureKind::loop;
  };
  return !part.parts.empty() || std::ranges::any_of(part.attempts, was_defeated) ||
         std::ranges::any_of(request.failed_items,
                             [&](std::size_t item) { return holds_item(part.items, item); });
}

// Gives whether any of `parts` defeated the model.
bool mark_faults(const RequestRecord& request, std::vector<PartNode>& parts) {
  bool any = false;
  for (PartNode& part : parts) {
    const bool defeated = defeated_the_model(request, part);
    part.at_fault = !mark_faults(request, part.parts) && defeated;
    any |= defeated;
  }
  return any;
}

}  // namespace

std::vector<PartNode> batch_tree(const RequestRecord& request) {
  std::vector<std::size_t> order;
  for (std::size_t at = 0; at < request.attempts.size(); ++at) {
    if (request.attempts[at].part) order.push_back(at);
  }
  // A part comes before the smaller ones inside it, so each belongs somewhere along the tree's right edge.
  std::ranges::sort(order, {}, [&](std::size_t at) {
    const BatchPart& part = *request.attempts[at].part;
    return std::tuple(part.first_item, SIZE_MAX - part.item_count, at);
  });
  std::vector<PartNode> tree;
  for (const std::size_t at : order) {
    const BatchPart& items = *request.attempts[at].part;
    std::vector<PartNode>* siblings = &tree;
    while (!siblings->empty() && siblings->back().items != items &&
           holds_item(siblings->back().items, items.first_item)) {
      siblings = &siblings->back().parts;
    }
    if (siblings->empty() || siblings->back().items != items) siblings->push_back({.items = items});
    siblings->back().attempts.push_back(at);
  }
  mark_faults(request, tree);
  return tree;
}

}  // namespace backstop::observe
