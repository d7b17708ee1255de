#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "backstop/core/failure.hpp"
#include "backstop/core/json.hpp"

namespace backstop::dialect {

// What an error reply from any provider means. `body` need not be JSON. Words that also occur in `request`,
// the caller's, may be an echo of it, and so are no verdict on the account.
Failure classify_error(int status, std::string_view body, json::Value request);

// The token counts that the message of a context overflow states.
struct Overflow {
  std::optional<std::int64_t> input;
  std::optional<std::int64_t> output;  // the requested limit, where the provider adds it to the input
  std::optional<std::int64_t> window;
};
Overflow overflow_in(std::string_view message);

}  // namespace backstop::dialect
