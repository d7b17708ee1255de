#pragma once

#include <cstdint>

#include "backstop/core/time.hpp"

namespace backstop::state {

// Leave to make one call.
struct Ticket {
  std::uint64_t number = 0;
  Time issued;
  std::int64_t tokens = 0;  // as estimated
};

// Says when the next call to a provider may be made.
class Throttle {
 public:
  virtual ~Throttle() = default;

  // Time::max() if that depends on a call ending.
  virtual Time next_turn(Time now) = 0;
  virtual Ticket take_turn(std::int64_t tokens, Time now) = 0;
  virtual void note_demand() {}  // a request found no turn free
  // The least that a request can expect to wait with this many before it.
  virtual Duration least_wait(std::size_t requests_ahead, std::int64_t tokens_ahead, Time now) const = 0;
};

inline Duration from_seconds(double seconds) {
  return std::chrono::duration_cast<Duration>(std::chrono::duration<double>(seconds));
}

// Calls may make up for this much lost time, since timers are late and callers come in bunches.
inline constexpr Duration pacing_slack = std::chrono::milliseconds(50);

}  // namespace backstop::state
