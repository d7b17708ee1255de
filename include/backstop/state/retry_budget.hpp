#pragma once

#include <array>
#include <cstdint>

#include "backstop/core/time.hpp"

namespace backstop::state {

// Guards a provider whose retries are failing: those that have not succeeded are held to a share of its first
// attempts, over the last ten seconds.
class RetryBudget {
 public:
  void count_first_attempt(Time now);

  // Counts a retry, if there is room for it.
  bool try_spend(Time now, double share);
  // Takes back the retry that was counted at `spent`.
  void refund(Time spent);

  void note_result(bool retry_worked, Time now);
  // Whether room is likely to come soon, from retries that succeed.
  bool is_worth_waiting_for(Time now) const;

 private:
  struct Calls {
    std::int64_t first_attempts = 0;
    std::int64_t retries = 0;
    std::int64_t failed_retries = 0;
  };
  struct Second {
    std::int64_t number = 0;
    Calls calls;
  };
  Calls& calls_at(Time now);
  Calls in_window(Time now) const;
  bool has_room(Time now, double share) const;
  double success_rate(Time now) const;

  std::array<Second, 10> window_;
  Calls spell_;  // since the last window without a retry, that window included
  double success_rate_ = 0;
  Time last_result_;
};

}  // namespace backstop::state
