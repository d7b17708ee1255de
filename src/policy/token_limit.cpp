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
    return {.sent = above_ceiling ? ceiling : std::nullopt};
  }
  if (!limits.initial) return {.sent = ceiling};

  const std::int64_t thinking = std::clamp<std::int64_t>(facts.thinking_budget, 0, 1'000'000);
  const std::int64_t first = capped(*limits.initial + thinking);
  const std::int64_t raised = std::max(first, capped(limits.raise_to.value_or(0) + thinking));
  const TokenLimit in_two_steps{.sent = facts.raised ? raised : first,
                                .can_rise = !facts.raised && raised > first};
  if (limits.initial_is_set && !facts.refuses_limit) return in_two_steps;

  if (!facts.can_run_again) return {.sent = ceiling};
  const auto checkpoint = facts.streamed ? std::optional(first) : std::nullopt;
  if (facts.refuses_limit || facts.hidden_reasoning) return {.sent = ceiling, .checkpoint = checkpoint};
  if (facts.charges_request) {
    const bool enforces = facts.streamed && !ceiling;
    return {.sent = ceiling,
            .checkpoint = checkpoint,
            .enforced = enforces ? std::optional(raised) : std::nullopt};
  }
  if (facts.streamed) return {.sent = raised, .checkpoint = checkpoint};
  return in_two_steps;
}

}  // namespace backstop::policy
