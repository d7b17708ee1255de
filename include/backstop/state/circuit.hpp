#pragma once

#include <string_view>

#include "backstop/config/settings.hpp"

namespace backstop::state {

// A circuit breaker. It opens after enough failed requests in a row, and then lets one probe through for each
// cool-down until one succeeds.
class Circuit {
 public:
  bool blocks(Time now) const { return open_ && now < next_probe_; }

  // Whether to call the target; a yes from an open circuit is its probe.
  bool admit(Time now, const config::Breaker& breaker) {
    if (blocks(now)) return false;
    probing_ = open_;
    if (open_) next_probe_ = now + breaker.cooldown;
    return true;
  }

  void succeeded() { *this = {}; }

  void failed(Time now, const config::Breaker& breaker) {
    ++failures_;
    probing_ = false;
    open_ = breaker.failures > 0 && failures_ >= breaker.failures;
    next_probe_ = now + breaker.cooldown;
  }

  int failures_in_a_row() const { return failures_; }
  std::string_view name(Time now) const {
    if (!open_) return "closed";
    return probing_ || !blocks(now) ? "half_open" : "open";
  }

 private:
  int failures_ = 0;
  bool open_ = false;
  bool probing_ = false;
  Time next_probe_;
};

}  // namespace backstop::state
