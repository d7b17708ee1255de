#pragma once

#include "backstop/dialect/request.hpp"

namespace backstop::dialect {

// How much a model is asked to think, once the policy's `params` and `extra_body` have had their say.
struct Thinking {
  std::int64_t budget = 0;  // in tokens, which count against the limit
  bool slow = false;        // as RequestView has it
};

Thinking thinking_of(const RequestView& request, const Params* params, std::string_view extra_body,
                     const Quirks& quirks);

}  // namespace backstop::dialect
