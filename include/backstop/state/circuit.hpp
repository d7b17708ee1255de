#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "backstop/config/policy.hpp"

namespace backstop::state {

// A circuit breaker. It opens after enough different requests have failed in a row, and then lets one probe
// through for each cool-down until one succeeds.
class Circuit {
 public:
  bool is_open() const { return open_; }
  bool blocks(Time now) const { return open_ && now < next_probe_; }

  // The target is called. If the circuit has cooled down, that is its probe.
  void admit(Time now, const config::Breaker& breaker) {
    if (!open_ || blocks(now)) return;
    probing_ = true;
    next_probe_ = now + breaker.cooldown;
  }

  void succeeded() {
    if (!failed_requests_.empty()) *this = {};
  }

  // `request` is a hash, so that one prompt that upsets a provider counts once however often it is sent.
  void failed(std::size_t request, Time now, const config::Breaker& breaker) {
    constexpr std::size_t most_kept = 1024;
    if (std::ranges::count(failed_requests_, request) == 0) {
      ++failures_;
      if (failed_requests_.size() < most_kept) failed_requests_.push_back(request);
    }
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
  std::vector<std::size_t> failed_requests_;
  int failures_ = 0;
  bool open_ = false;
  bool probing_ = false;
  Time next_probe_;
};

}  // namespace backstop::state
