#pragma once

#include "backstop/config/limits.hpp"
#include "backstop/state/throttle.hpp"

namespace backstop::state {

// A provider's `limits`. Calls are spread evenly, since providers count a minute's allowance over shorter
// windows too.
class StatedLimits final : public Throttle {
 public:
  void set(const config::RateLimits& limits) { limits_ = limits; }
  const config::RateLimits& stated() const { return limits_; }

  Time next_turn(Time now) override;
  Ticket take_turn(std::int64_t tokens, Time now) override;
  Duration least_wait(std::size_t requests_ahead, std::int64_t tokens_ahead, Time now) const override;

  // The call has ended, having used this many tokens.
  void release(const Ticket& ticket, std::int64_t tokens_used);

  // Where replicas share the limits, this is the part that one of them may use.
  struct Share {
    double pace = 1;  // of both rates
    std::int64_t calls = 0;
  };
  Share share() const { return share_.value_or(Share()); }
  void set_share(std::optional<Share> share, Time now);

  // What was asked of the limits since this was last called. Seconds are those of the whole allowance.
  struct Load {
    std::int64_t calls = 0;
    double seconds_used = 0;
    double seconds_per_call = 0;
    std::int64_t in_flight = 0;
  };
  Load take_load();

 private:
  Duration at_own_pace(Duration whole) const;

  config::RateLimits limits_;
  std::optional<Share> share_;
  Load load_;
  Time requests_paid_until_;
  Time tokens_paid_until_;
  std::int64_t in_flight_ = 0;
};

}  // namespace backstop::state
