#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/schema/schema.hpp"

namespace backstop::schema {

struct Verdict {
  enum class Status { valid, invalid_json, violation };
  Status status = Status::valid;
  // What the caller should get in place of the output, if it was healed or a reshaping was undone.
  // Also set for a violation.
  std::optional<std::string> replacement;
  bool healed = false;
  std::vector<Violation> violations;  // for invalid_json, one that says what is wrong and where
};

// Parses a model's output, heals it if need be, undoes the reshaping of `sent` and validates the result.
// `schema` is null for JSON mode or when validation is off; `sent` is null if nothing was cleaned.
Verdict check(std::string_view output, const Schema* schema, const Cleaned* sent);

}  // namespace backstop::schema
