#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "backstop/core/failure.hpp"
#include "backstop/core/json.hpp"
#include "backstop/cost/tokens.hpp"
#include "backstop/dialect/reply.hpp"

// How many tokens a call used: what its provider reported, and estimates for the rest.
namespace backstop::gateway {

// Of a request in any dialect. It takes time in proportion to the number of values.
std::int64_t estimate_input_tokens(json::Value request);

// A call that has ended or been cancelled.
struct EndedCall {
  json::Value request;  // the caller's
  std::size_t bytes_sent =
      0;  // fewer than the request has for a part of a batch, and more with a repair turn
  const Failure* failure = nullptr;
};

cost::Tokens tokens_of_generation(const EndedCall& call, const dialect::Reply& reply);
cost::Tokens tokens_of_embedding(const EndedCall& call, std::string_view reply_body);

}  // namespace backstop::gateway
