#pragma once

#include <cstdint>
#include <string_view>

#include "backstop/core/json.hpp"

namespace backstop::schema {

// The work that one value may cost, in units of about a nanosecond. It is counted, not timed, so the same
// value gets the same verdict on a busy machine.
class Budget {
 public:
  static constexpr std::size_t subschema_cost = 100;
  static constexpr std::size_t member_cost = 10;

  explicit Budget(json::Value value)
      : Budget(25'000'000 + 25'000 * value.node()->span + byte_allowance * value.raw().size()) {}
  // Small enough that three attempts at a catastrophic pattern stay well within 100 ms.
  static Budget for_one_match(std::string_view text) {
    return Budget(12'000'000 + byte_allowance * text.size());
  }

  bool spend(std::size_t units) {
    left_ -= static_cast<std::int64_t>(units);
    return !exhausted();
  }
  void exhaust() { left_ = -1; }
  bool exhausted() const { return left_ < 0; }

 private:
  static constexpr std::size_t byte_allowance = 200;

  explicit Budget(std::size_t units) : left_(static_cast<std::int64_t>(units)) {}

  std::int64_t left_;
};

}  // namespace backstop::schema
