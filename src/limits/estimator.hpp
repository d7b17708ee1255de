#pragma once

#include "backstop/limits/meter.hpp"

namespace backstop::limits {

struct Estimate {
  Amounts least{};   // the request is refused unless so much is left
  Amounts likely{};  // what it holds
};

// Learns what one client's requests use. Callers often allow a hundred times the output that they get, and
// holding all of that would leave most of a budget idle.
class Estimator {
 public:
  // Under a hard budget, all that the caller allows is held, and must fit.
  Estimate estimate(const Demand& demand, bool hard_budget) const;
  void learn(const Demand& demand, std::int64_t tokens_used);

 private:
  bool has_learned_ = false;
  double share_of_output_ = 1;  // that was allowed
  double excess_tokens_ = 0;    // beyond the estimated input and the allowed output
};

}  // namespace backstop::limits
