#include "backstop/dialect/thinking.hpp"

#include "dialect/common/prompt.hpp"
#include "dialect/common/reading.hpp"
#include "dialect/common/settings.hpp"

namespace backstop::dialect {

Thinking thinking_of(const RequestView& request, const Params* params, std::string_view extra_body,
                     const Quirks& quirks) {
  Reasoning reasoning{.effort = request.effort, .budget = request.thinking_budget};
  if (params != nullptr) {
    Sampling unused;
    ParamChoices(params).apply(unused, reasoning);
  }
  Thinking thinking{.budget = quirks.reasons_by_budget ? budget_of(reasoning) : reasoning.budget.value_or(0),
                    .slow = request.slow || reasoning.effort >= Effort::high};
  if (!extra_body.empty()) {
    json::Document document;
    if (const auto extra = document.parse(extra_body))
      thinking.slow |= is_slow_tier((*extra)["service_tier"]);
  }
  return thinking;
}

}  // namespace backstop::dialect
