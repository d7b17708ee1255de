#include "backstop/cost/money.hpp"

#include <fmt/format.h>

namespace backstop::cost {

std::string to_string(Money money) {
  const std::lldiv_t parts = std::lldiv(money.nanodollars, Money::per_dollar);
  std::string text = money.nanodollars < 0 ? "-" : "";
  text += fmt::format_int(std::abs(parts.quot)).c_str();
  if (parts.rem == 0) return text;
  // The added dollar keeps the leading zeros, and its digit makes room for the point.
  const std::size_t point = text.size();
  text += fmt::format_int(Money::per_dollar + std::abs(parts.rem)).c_str();
  text[point] = '.';
  text.resize(text.find_last_not_of('0') + 1);
  return text;
}

}  // namespace backstop::cost
