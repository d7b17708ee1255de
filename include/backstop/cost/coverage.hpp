#pragma once

#include <optional>

#include "backstop/cost/prices.hpp"

namespace backstop::cost {

// An error if a budget in dollars reaches a target whose price is unknown, since it could not count that
// spending. A model that only a caller names is not known yet, and must be checked when it is asked for.
std::optional<Error> check_budgets_are_priced(const config::Settings& settings, const PriceBook& prices);

}  // namespace backstop::cost
