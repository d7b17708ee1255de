#pragma once

#include <cstdint>
#include <initializer_list>

namespace backstop::dialect {

// A set of the values of an enum that has at most 32.
template <class Enum>
class EnumSet {
 public:
  constexpr EnumSet() = default;
  constexpr EnumSet(std::initializer_list<Enum> members) {
    for (const Enum member : members) add(member);
  }

  constexpr bool has(Enum member) const { return (bits_ & bit(member)) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr void add(Enum member) { bits_ |= bit(member); }
  constexpr void add(EnumSet others) { bits_ |= others.bits_; }
  constexpr void remove(Enum member) { bits_ &= ~bit(member); }
  constexpr bool operator==(const EnumSet&) const = default;

 private:
  static constexpr std::uint32_t bit(Enum member) {
    return std::uint32_t{1} << static_cast<unsigned>(member);
  }

  std::uint32_t bits_ = 0;
};

}  // namespace backstop::dialect
