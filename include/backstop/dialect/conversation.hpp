#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "backstop/dialect/reply.hpp"
#include "backstop/dialect/request.hpp"

namespace backstop::dialect {

struct Block {
  enum class Kind { text, media, reasoning, call, result };
  Kind kind = Kind::text;
  std::string text;
};

struct Turn {
  enum class Role { system, user, assistant };
  Role role = Role::user;
  std::vector<Block> blocks;
};

// A request in no dialect. It is built only to translate, and may point into the request's Document.
struct Conversation {
  std::vector<Turn> turns;
};

}  // namespace backstop::dialect
