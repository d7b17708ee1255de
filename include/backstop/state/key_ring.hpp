#pragma once

#include <algorithm>
#include <vector>

#include "backstop/core/time.hpp"

namespace backstop::state {

// A provider's keys, by number. They are used in turn, except those that are cooling down.
class KeyRing {
 public:
  explicit KeyRing(std::size_t keys) : usable_from_(std::max<std::size_t>(keys, 1)) {}

  // When all are cooling, the one that is ready first.
  std::size_t pick(Time now) {
    for (std::size_t tried = 0; tried < usable_from_.size(); ++tried) {
      const std::size_t key = next_++ % usable_from_.size();
      if (usable_from_[key] <= now) return key;
    }
    return static_cast<std::size_t>(std::ranges::min_element(usable_from_) - usable_from_.begin());
  }

  // Gives whether another key is usable now.
  bool cool(std::size_t key, Time now, Duration duration) {
    usable_from_.at(key) = now + std::max(duration, Duration(std::chrono::seconds(1)));
    return *std::ranges::min_element(usable_from_) <= now;
  }

 private:
  std::vector<Time> usable_from_;
  std::size_t next_ = 0;
};

}  // namespace backstop::state
