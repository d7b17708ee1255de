#include "dialect/gemini/partial_call.hpp"

#include <algorithm>

#include "backstop/core/text.hpp"

namespace backstop::dialect::gemini {
namespace {

// Follows a path such as $.stops[2].name or $['first name'].
Tree& at_path(Tree& root, std::string_view path) {
  Tree* node = &root;
  if (path.starts_with('$')) path.remove_prefix(1);
  for (std::size_t depth = 0; !path.empty() && depth < json::default_max_depth; ++depth) {
    std::size_t end = 0;
    if (path.starts_with("['") || path.starts_with("[\"")) {
      end = std::min(path.find(std::string{path[1], ']'}, 2), path.size());
      node = &(*node)[path.substr(2, end - 2)];
      end += 2;
    } else if (path.starts_with('[')) {
      end = std::min(path.find(']'), path.size());
      node = &node->item(static_cast<std::size_t>(parse_integer(path.substr(1, end - 1)).value_or(0)));
      end += 1;
    } else {
      const std::size_t start = path.starts_with('.') ? 1 : 0;
      end = std::min(path.find_first_of(".[", 1), path.size());
      node = &(*node)[path.substr(start, end - start)];
    }
    path.remove_prefix(std::min(end, path.size()));
  }
  return *node;
}

}  // namespace

void PartialCall::add(json::Value call) {
  if (!open_) arguments_ = {};
  open_ = call["willContinue"].is_true();
  if (call["args"].is_object()) arguments_.overlay(call["args"]);
  for (const json::Value piece : call["partialArgs"]) {
    Tree& value = at_path(arguments_, piece["jsonPath"].str());
    for (const std::string_view key : {"stringValue", "numberValue", "boolValue"}) {
      if (piece[key]) value.extend(piece[key]);
    }
  }
}

}  // namespace backstop::dialect::gemini
