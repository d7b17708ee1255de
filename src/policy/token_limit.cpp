#include "backstop/policy/token_limit.hpp"

#include <algorithm>

namespace backstop::policy {

TokenLimit choose_limit(const config::TokenLimits& limits, const LimitFacts& facts) {
  const auto capped = [&](std::int64_t limit) {
    return std::min({limit, limits.ceiling.value_or(limit), facts.models_most.value_or(limit)});
  };
  const std::optional<std::int64_t> ceiling =
      limits.ceiling ? std::optional(capped(*limits.ceiling)) : std::nullopt;
  if (facts.callers) {
    // Some servers read a negative limit as "none".
    const bool above_ceiling = limits.ceiling && (*facts.callers > *limits.ceiling || *facts.callers < 0);
    return {.ours = above_ceiling ? ceiling : std::nullopt};
  }
  if (!facts.wants_default || !limits.initial) return {.ours = ceiling};
  const std::int64_t first = capped(*limits.initial);
  const std::int64_t raised = std::max(first, capped(limits.raise_to.value_or(first)));
  return {.ours = facts.raised ? raised : first, .can_rise = !facts.raised && raised > first};
}

}  // namespace backstop::policy
