#pragma once

#include <cmath>
#include <compare>
#include <cstdint>
#include <string>

namespace backstop::cost {

// US dollars as a whole number of billionths, so that sums are exact in any order. An amount that is not
// known is an empty std::optional<Money>, never zero.
struct Money {
  static constexpr std::int64_t per_dollar = 1'000'000'000;
  std::int64_t nanodollars = 0;

  static Money from_dollars(double dollars) { return {std::llround(dollars * per_dollar)}; }
  double dollars() const { return static_cast<double>(nanodollars) / per_dollar; }
  auto operator<=>(const Money&) const = default;

  // Stops at the largest amount, since the counts behind it come from providers.
  Money& operator+=(Money other) {
    if (__builtin_add_overflow(nanodollars, other.nanodollars, &nanodollars)) nanodollars = INT64_MAX;
    return *this;
  }
};

// Exact, in dollars, without an exponent or trailing zeros: "0.000125".
std::string to_string(Money money);

}  // namespace backstop::cost
