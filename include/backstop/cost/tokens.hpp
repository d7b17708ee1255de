#pragma once

#include <cstddef>
#include <cstdint>

namespace backstop::cost {

// What one call used. `input` and `output` are totals, and the other counts are shares of them.
struct Tokens {
  std::int64_t input = 0;
  std::int64_t cached_input = 0;
  std::int64_t cache_write = 0;
  std::int64_t cache_write_1h = 0;  // the share of `cache_write` that is kept for an hour
  std::int64_t output = 0;
  std::int64_t reasoning = 0;
  bool estimated = false;  // the provider did not report all of it

  std::int64_t total() const { return input + output; }
  bool operator==(const Tokens&) const = default;

  Tokens& operator+=(const Tokens& other) {
    input += other.input;
    cached_input += other.cached_input;
    cache_write += other.cache_write;
    cache_write_1h += other.cache_write_1h;
    output += other.output;
    reasoning += other.reasoning;
    estimated |= other.estimated;
    return *this;
  }
};

// The tokens in so many bytes of UTF-8 text, where nobody has counted them.
constexpr std::int64_t estimate_tokens(std::size_t bytes) {
  constexpr std::size_t bytes_per_token = 4;
  return static_cast<std::int64_t>((bytes + bytes_per_token - 1) / bytes_per_token);
}

}  // namespace backstop::cost
