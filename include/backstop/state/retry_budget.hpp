#pragma once

#include <array>
#include <cstdint>

#include "backstop/core/time.hpp"

namespace backstop::state {

// Holds the retries to a provider to a share of its first attempts, over the last ten seconds.
class RetryBudget {
 public:
  void count_first_attempt(Time now);
  void count_retry(Time now);
  bool allows_retry(Time now, double share) const;

 private:
  struct Calls {
    std::int64_t first_attempts = 0;
    std::int64_t retries = 0;
  };
  struct Second {
    std::int64_t number = 0;
    Calls calls;
  };
  Calls& calls_at(Time now);
  Calls in_window(Time now) const;

  std::array<Second, 10> window_;
  Calls spell_;  // since the last window without a retry, that window included
};

}  // namespace backstop::state
