#pragma once

#include <cstdint>

#include "backstop/core/json.hpp"

namespace backstop::schema {

// The work that one value may cost, in units of about a nanosecond. It is counted, not timed, so the same
// value gets the same verdict on a busy machine.
class Budget {
 public:
  static constexpr std::size_t subschema_cost = 100;
  static constexpr std::size_t member_cost = 10;

  explicit Budget(json::Value value) : Budget(value.node()->span, value.raw().size()) {}
  Budget(std::size_t values, std::size_t bytes)
      : left_(static_cast<std::int64_t>(25'000'000 + 25'000 * values + 200 * bytes)) {}

  bool spend(std::size_t units) {
    left_ -= static_cast<std::int64_t>(units);
    return !exhausted();
  }
  void exhaust() { left_ = -1; }
  bool exhausted() const { return left_ < 0; }

 private:
  std::int64_t left_;
};

}  // namespace backstop::schema
