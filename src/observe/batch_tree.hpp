#pragma once

#include <vector>

#include "backstop/observe/record.hpp"

namespace backstop::observe {

struct PartNode {
  BatchPart items;
  std::vector<std::size_t> attempts;  // positions in RequestRecord::attempts
  bool at_fault = false;              // its items defeated the model, and no smaller part of them did
  std::vector<PartNode> parts;        // into which it was split
};

// The parts of a split batch, in the items' order. Empty if the request was not split.
std::vector<PartNode> batch_tree(const RequestRecord& request);

}  // namespace backstop::observe
