#pragma once

#include <cstdint>
#include <exception>
#include <string_view>

#include "backstop/core/json.hpp"

// Work is counted, not timed, in units of about a nanosecond, so the same value gets the same verdict on a
// busy machine.
namespace backstop::schema {

// Unwinds to run_within().
struct Interrupted : std::exception {};

inline constinit thread_local std::int64_t units_until_poll = 0;
void poll_work_limit();

// Counts work against this thread's WorkLimit, and throws Interrupted past it.
inline void count_work(std::size_t units) {
  units_until_poll -= static_cast<std::int64_t>(units);
  if (units_until_poll < 0) poll_work_limit();
}

// The work after which one value is given up on. It is enough to hold every part of the value to every part
// of the schema, so only work that explodes, such as a catastrophic pattern's, exhausts it.
class Budget {
 public:
  static constexpr std::size_t subschema_cost = 100;
  static constexpr std::size_t member_cost = 10;

  Budget(json::Value schema, json::Value value) {
    const std::size_t schema_parts = schema.node()->span;
    const std::size_t per_part = 25'000 + 4 * subschema_cost * schema_parts;
    const std::size_t per_byte = byte_allowance + 8 * schema_parts;
    left_ =
        static_cast<std::int64_t>(25'000'000 + per_part * value.node()->span + per_byte * value.raw().size());
  }
  // Small enough that three attempts at a catastrophic pattern stay well within 100 ms.
  static std::int64_t for_one_match(std::string_view text) {
    return static_cast<std::int64_t>(12'000'000 + byte_allowance * text.size());
  }

  bool spend(std::size_t units) {
    count_work(units);
    left_ -= static_cast<std::int64_t>(units);
    return !exhausted();
  }
  void exhaust() { left_ = -1; }
  bool exhausted() const { return left_ < 0; }

 private:
  static constexpr std::size_t byte_allowance = 200;

  std::int64_t left_;
};

}  // namespace backstop::schema
