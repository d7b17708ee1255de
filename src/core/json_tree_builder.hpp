#pragma once

#include <span>

#include "backstop/core/json.hpp"

namespace backstop::json {

struct TreeJob {
  std::string_view text;  // followed by a NUL and padding
  // Where each token starts, as simdjson has found. After the last comes the size of the text.
  const std::uint32_t* tokens = nullptr;
  std::size_t max_depth = 0;
  std::span<Node> room;                   // the most values that the text may hold
  std::unique_ptr<Unescaper>& unescaper;  // made on first need
};

// Checks the order of the tokens and the escapes, and notes where each value lies.
std::optional<Error> build_tree(const TreeJob& job);

}  // namespace backstop::json
