#include "schema/graph/decimal.hpp"

#include <algorithm>
#include <vector>

namespace backstop::schema {
namespace {

std::int64_t saturated_exponent(std::string_view text) {
  constexpr std::int64_t largest = 100'000'000'000'000'000;
  std::int64_t exponent = 0;
  for (const char c : text) {
    if (c >= '0') exponent = std::min(largest, exponent * 10 + (c - '0'));
  }
  return text.starts_with('-') ? -exponent : exponent;
}

void append_counted(std::string& out, std::string_view text) {
  out += std::to_string(text.size());
  out += '"';
  out += text;
}

void append_canonical(std::string& out, json::Value value) {
  if (value.is_string()) {
    append_counted(out, value.str());
  } else if (value.is_number()) {
    Decimal(value.raw()).append_to(out);
  } else if (value.is_array()) {
    out += '[';
    for (const json::Value item : value) append_canonical(out, item);
    out += ']';
  } else if (value.is_object()) {
    std::vector<json::Value> members(value.begin(), value.end());
    std::ranges::sort(members, {}, &json::Value::key);
    out += '{';
    for (const json::Value member : members) {
      append_counted(out, member.key());
      append_canonical(out, member);
    }
    out += '}';
  } else {
    out += value.raw();
  }
}

}  // namespace

Decimal::Decimal(std::string_view json_number) {
  bool in_fraction = false;
  for (std::size_t at = 0; at < json_number.size(); ++at) {
    const char c = json_number[at];
    if (c == 'e' || c == 'E') {
      exponent_ += saturated_exponent(json_number.substr(at + 1));
      break;
    }
    in_fraction = in_fraction || c == '.';
    if (c < '0') continue;
    if (c != '0' || !digits_.empty()) digits_ += c;
    if (in_fraction) --exponent_;
  }
  for (; digits_.ends_with('0'); ++exponent_) digits_.pop_back();
  if (digits_.empty()) {
    exponent_ = 0;
  } else {
    sign_ = json_number.starts_with('-') ? -1 : 1;
  }
}

std::strong_ordering Decimal::operator<=>(const Decimal& other) const {
  if (sign_ != other.sign_) return sign_ <=> other.sign_;
  auto magnitude = exponent_ + std::ssize(digits_) <=> other.exponent_ + std::ssize(other.digits_);
  if (magnitude == 0) magnitude = digits_ <=> other.digits_;
  return sign_ < 0 ? 0 <=> magnitude : magnitude;
}

bool Decimal::is_multiple_of(const Decimal& divisor) const {
  if (sign_ == 0) return true;
  if (exponent_ < divisor.exponent_) return false;
  __uint128_t modulus = 0;
  for (const char c : divisor.digits_) modulus = modulus * 10 + static_cast<unsigned>(c - '0');
  if (modulus == 0) return false;
  __uint128_t remainder = 0;
  for (const char c : digits_) remainder = (remainder * 10 + static_cast<unsigned>(c - '0')) % modulus;
  // Zeros only supply twos and fives, and the modulus has fewer than 128 of either.
  const std::int64_t zeros = std::min<std::int64_t>(exponent_ - divisor.exponent_, 128);
  for (std::int64_t i = 0; i < zeros && remainder != 0; ++i) remainder = remainder * 10 % modulus;
  return remainder == 0;
}

void Decimal::append_to(std::string& out) const {
  out += sign_ < 0 ? '-' : '+';
  out += digits_;
  out += 'e';
  out += std::to_string(exponent_);
  out += ';';
}

bool is_written_as_integer(json::Value number) {
  return std::ranges::none_of(number.raw(), [](char c) { return c == '.' || c == 'e' || c == 'E'; });
}

bool is_integer(json::Value value) {
  if (!value.is_number()) return false;
  bool past_point = false;
  bool has_fraction = false;
  for (const char c : value.raw()) {
    if (c == 'e' || c == 'E') return Decimal(value.raw()).is_integer();
    has_fraction = has_fraction || (past_point && c != '0');
    past_point = past_point || c == '.';
  }
  return !has_fraction;
}

std::string canonical(json::Value value) {
  std::string out;
  append_canonical(out, value);
  return out;
}

}  // namespace backstop::schema
