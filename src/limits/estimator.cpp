#include "limits/estimator.hpp"

#include <algorithm>
#include <bit>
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

std::size_t kind_of(const Demand& demand) {
  return limits_output(demand) ? 1 + std::bit_width(static_cast<std::size_t>(allowed_output(demand))) : 0;
}

Amounts amounts_for(const Demand& demand, double output_tokens) {
  Amounts amounts{};
  amounts[requests_per_minute] = amounts[concurrent] = 1;
  amounts[budget_tokens] = amounts[tokens_per_minute] = demand.input_tokens + std::llround(output_tokens);
  amounts[budget_usd] = demand.input_nanodollars +
                        std::llround(std::min(output_tokens * demand.nanodollars_per_output_token, 1e15));
  return amounts;
}

}  // namespace

Estimate Estimator::estimate(const Demand& demand, bool hard_budget) const {
  const Lesson& lesson = lessons_.at(kind_of(demand));
  const auto output_at = [&](double share) { return share * allowed_output(demand) + lesson.excess_tokens; };
  const double share = hard_budget && limits_output(demand) ? 1 : lesson.share_of_output;
  // The first answers to come are few, and the shortest of those that were asked for.
  const double margin = 1.5 + 60.0 / static_cast<double>(lesson.answers + 1);
  Estimate estimate{.least = amounts_for(demand, 0),
                    .likely = amounts_for(demand, output_at(std::min(share * margin, 1.0)))};
  if (hard_budget && (limits_output(demand) || lesson.answers > 0)) {
    const Amounts whole = amounts_for(demand, output_at(share));
    for (const Meter meter : {budget_tokens, budget_usd}) estimate.least[meter] = whole[meter];
  }
  return estimate;
}

void Estimator::learn(const Demand& demand, std::int64_t tokens_used) {
  const double allowed = allowed_output(demand);
  if (allowed == 0) return;
  Lesson& lesson = lessons_.at(kind_of(demand));
  const double output = std::max(static_cast<double>(tokens_used - demand.input_tokens), 0.0);
  const double share = std::min(output / allowed, 1.0);
  lesson.share_of_output =
      lesson.answers == 0 ? share : rise_at_once_fall_slowly(lesson.share_of_output, share);
  lesson.excess_tokens = rise_at_once_fall_slowly(lesson.excess_tokens, std::max(output - allowed, 0.0));
  ++lesson.answers;
}

}  // namespace backstop::limits
