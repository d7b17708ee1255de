#pragma once

#include <optional>
#include <string>

#include "backstop/core/json.hpp"

namespace backstop::schema {

// Writes `value` as a model would that sees only the schema `sent` and obeys it. Nothing if it cannot be
// said.
std::optional<std::string> written_for(json::Value sent, json::Value value);

// Whether `restored` is `original`, with the same spelling. A property that was absent may have come
// back as null, since a strict schema has one way to say both; the validator decides whether that is allowed.
bool is_same_value(json::Value original, json::Value restored);

}  // namespace backstop::schema
