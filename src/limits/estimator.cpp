#include "limits/estimator.hpp"

#include <algorithm>
#include <cmath>

namespace backstop::limits {
namespace {

bool limits_output(const Demand& demand) { return demand.max_output_tokens >= 0; }

double allowed_output(const Demand& demand) {
  constexpr std::int64_t assumed = 4096;
  constexpr std::int64_t most = 128 * 1024;  // so that no caller can hold all that the others have
  return static_cast<double>(limits_output(demand) ? std::min(*demand.max_output_tokens, most) : assumed);
}

// Too high an estimate only makes requests wait, while too low a one overspends.
double rise_at_once_fall_slowly(double learned, double sample) {
  return std::max(sample, 0.9 * learned + 0.1 * sample);
}

}  // namespace

Estimate Estimator::estimate(const Demand& demand, bool hard_budget) const {
  const double share = hard_budget && limits_output(demand) ? 1 : share_of_output_;
  const double output = std::round(share * allowed_output(demand) + excess_tokens_);
  Estimate estimate;
  Amounts& least = estimate.least;
  least[requests_per_minute] = least[concurrent] = 1;
  least[budget_tokens] = least[tokens_per_minute] = demand.input_tokens;
  least[budget_usd] = demand.input_nanodollars;

  Amounts& likely = estimate.likely = least;
  likely[budget_tokens] = likely[tokens_per_minute] = demand.input_tokens + std::llround(output);
  likely[budget_usd] += std::llround(std::min(output * demand.nanodollars_per_output_token, 1e15));
  if (hard_budget && (limits_output(demand) || has_learned_)) {
    least[budget_tokens] = likely[budget_tokens];
    least[budget_usd] = likely[budget_usd];
  }
  return estimate;
}

void Estimator::learn(const Demand& demand, std::int64_t tokens_used) {
  const double allowed = allowed_output(demand);
  if (allowed == 0) return;
  const double output = std::max(static_cast<double>(tokens_used - demand.input_tokens), 0.0);
  const double share = std::min(output / allowed, 1.0);
  share_of_output_ = has_learned_ ? rise_at_once_fall_slowly(share_of_output_, share) : share;
  excess_tokens_ = rise_at_once_fall_slowly(excess_tokens_, std::max(output - allowed, 0.0));
  has_learned_ = true;
}

}  // namespace backstop::limits
