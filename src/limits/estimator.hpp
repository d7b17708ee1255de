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
  struct Lesson {
    std::int64_t answers = 0;
    double share_of_output = 1;  // that was allowed
    double excess_tokens = 0;    // beyond the estimated input and the allowed output
  };
  // By the size of the token limit, which tells a client's kinds of work apart.
  std::array<Lesson, 20> lessons_;
};

}  // namespace backstop::limits
