#pragma once

#include <cstdint>
#include <optional>

#include "backstop/config/settings.hpp"

namespace backstop::policy {

struct LimitFacts {
  std::optional<std::int64_t> callers;
  std::optional<std::int64_t> models_most;  // the most that the model accepts
  bool wants_default = true;                // false where a truncated answer could not be run again
  bool raised = false;
};

struct TokenLimit {
  std::optional<std::int64_t> ours;  // to send in place of the caller's
  bool can_rise = false;
};

TokenLimit choose_limit(const config::TokenLimits& limits, const LimitFacts& facts);

}  // namespace backstop::policy
