#pragma once

#include <array>
#include <cstdint>

#include "backstop/core/time.hpp"

namespace backstop::state {

// Holds the retries to a provider to a share of its first attempts, over the last ten seconds.
class RetryBudget {
 public:
  void count_first_attempt(Time now) { ++second_at(now).first_attempts; }
  void count_retry(Time now) { ++second_at(now).retries; }
  bool allows_retry(Time now, double share) const;

 private:
  struct Second {
    std::int64_t number = 0;
    int first_attempts = 0;
    int retries = 0;
  };
  Second& second_at(Time now);

  std::array<Second, 10> window_;
};

}  // namespace backstop::state
