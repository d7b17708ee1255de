#pragma once

#include <mutex>

#include "backstop/state/turn_queue.hpp"

namespace backstop::state {

// A throttle, and the requests that wait for it, under one lock.
class Pacer {
 public:
  explicit Pacer(Throttle& throttle) : throttle_(throttle) {}

  struct Access {
    std::scoped_lock<std::mutex> held;
    Throttle& throttle;
    TurnQueue& queue;
  };
  Access lock() { return {std::scoped_lock(mutex_), throttle_, queue_}; }

 private:
  std::mutex mutex_;
  Throttle& throttle_;
  TurnQueue queue_;
};

// A pacer with a throttle of its own, which is reached through the same lock.
template <class OwnThrottle>
class PacerOf : public Pacer {
 public:
  PacerOf() : Pacer(throttle_) {}

  template <class Use>
  auto with_throttle(Use use) {
    const Access held = lock();
    return use(throttle_);
  }

 private:
  OwnThrottle throttle_;
};

}  // namespace backstop::state
