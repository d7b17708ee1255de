#pragma once

#include <vector>

#include "backstop/dialect/request.hpp"

namespace backstop::split {

// A text or an attached file, where it stands in a request's body.
struct Block {
  json::Value text;          // a string; missing for a file
  json::Value part;          // what is erased once nothing is left of the block; missing if it must stay
  json::Value message;       // what is erased once all of its parts are; missing likewise
  std::size_t siblings = 1;  // how many parts that message has
  std::size_t turn = 0;      // how often the model has spoken before it
};

struct Blocks {
  std::vector<Block> system;
  // What users and tools have said since the model last gave an answer. Earlier turns are examples or
  // history.
  std::vector<Block> unanswered;
};

Blocks blocks_of(const dialect::RequestView& request);

}  // namespace backstop::split
