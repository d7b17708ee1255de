#pragma once

#include <cstdint>
#include <optional>

#include "backstop/config/policy.hpp"

namespace backstop::policy {

struct LimitFacts {
  std::optional<std::int64_t> callers;
  std::optional<std::int64_t> models_most;  // the most that the model accepts
  std::int64_t thinking_budget = 0;
  bool can_run_again = true;      // a truncated answer could be asked for again
  bool streamed = false;          // Backstop sees the output as it comes
  bool raised = false;            // `default` was too little
  bool refuses_limit = false;     // any that the caller did not give
  bool hidden_reasoning = false;  // which counts against the limit, and can be of any length
  bool charges_request = false;   // the provider counts the limit that is asked for against a rate limit
};

struct TokenLimit {
  std::optional<std::int64_t> sent;        // in place of the caller's
  std::optional<std::int64_t> checkpoint;  // where a stream is tested as if it had reached its limit
  std::optional<std::int64_t> enforced;    // where Backstop ends a stream itself
  bool can_rise = false;
};

TokenLimit choose_limit(const config::TokenLimits& limits, const LimitFacts& facts);

}  // namespace backstop::policy
