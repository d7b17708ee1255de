#pragma once

#include <vector>

#include "schema/validation/validator.hpp"

namespace backstop::schema {

Findings examine(const Validator& validator, const Node& root, json::Value value);

}  // namespace backstop::schema
