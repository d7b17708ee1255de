#pragma once

#include <string>

#include "backstop/core/json.hpp"

namespace backstop::schema {

struct FromTyped {
  std::string json_schema;
  bool legal = true;  // it held only what Gemini's Schema message can
};

// Reads Gemini's `responseSchema` and `parameters`: an OpenAPI subset, written as protobuf JSON.
FromTyped from_gemini_typed(json::Value typed);

}  // namespace backstop::schema
