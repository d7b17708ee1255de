#pragma once

#include "backstop/config/limits.hpp"
#include "backstop/state/throttle.hpp"

namespace backstop::state {

// A provider's `limits`. Calls are spread evenly, since providers count a minute's allowance over shorter
// windows too.
class StatedLimits final : public Throttle {
 public:
  void set(const config::RateLimits& limits) { limits_ = limits; }

  Time next_turn(Time now) override;
  Ticket take_turn(std::int64_t tokens, Time now) override;
  Duration least_wait(std::size_t requests_ahead, std::int64_t tokens_ahead, Time now) const override;

  // The call has ended, having used this many tokens.
  void release(const Ticket& ticket, std::int64_t tokens_used);

 private:
  config::RateLimits limits_;
  Time requests_paid_until_;
  Time tokens_paid_until_;
  std::int64_t in_flight_ = 0;
};

}  // namespace backstop::state
