#pragma once

#include <string_view>

#include "backstop/state/expiring_map.hpp"

namespace backstop::state {

// A provider's keys, by number. They are used in turn, except those that are resting.
class KeyRing {
 public:
  explicit KeyRing(std::size_t keys) : keys_(std::max<std::size_t>(keys, 1)) {}

  // When all are resting, the one that is ready first.
  std::size_t pick(std::string_view model, Time now);

  // Providers count rate limits and quotas for each model. Without a `model`, the key rests for all.
  void rest(std::size_t key, std::string_view model, Time now, Duration duration);
  bool has_usable(std::string_view model, Time now);

 private:
  Time usable_from(std::size_t key, std::string_view model, Time now);

  std::size_t keys_;
  std::size_t next_ = 0;
  ExpiringMap<Time, 4096> resting_;
};

}  // namespace backstop::state
