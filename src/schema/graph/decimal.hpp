#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

#include "backstop/core/json.hpp"

namespace backstop::schema {

// A JSON number, exactly: as doubles, 19.99 is no multiple of 0.01 and 2^53 + 1 equals 2^53.
class Decimal {
 public:
  static constexpr std::size_t longest_divisor = 36;

  Decimal() = default;
  explicit Decimal(std::string_view json_number);

  bool is_integer() const { return exponent_ >= 0; }
  std::size_t significant_digits() const { return digits_.size(); }
  // `divisor` is positive, with at most `longest_divisor` significant digits.
  bool is_multiple_of(const Decimal& divisor) const;
  void append_to(std::string& out) const;

  bool operator==(const Decimal&) const = default;
  std::strong_ordering operator<=>(const Decimal& other) const;

 private:
  int sign_ = 0;
  std::string digits_;  // without leading or trailing zeros
  std::int64_t exponent_ = 0;
};

bool is_written_as_integer(json::Value number);
bool is_integer(json::Value value);

// A text that two values share exactly when JSON Schema calls them equal.
std::string canonical(json::Value value);

}  // namespace backstop::schema
