#pragma once

#include <array>
#include <cstdint>

#include "backstop/core/time.hpp"

namespace backstop::observe {

// Durations from 0.1 ms to over two hours, in ten steps to each power of ten.
class Histogram {
 public:
  void add(Duration duration);
  Histogram& operator+=(const Histogram& other);

  std::uint64_t count() const { return count_; }
  double total_ms() const { return total_ms_; }
  double max_ms() const { return to_milliseconds(max_); }
  // Exact where `bound` is 1, 2, 2.5, 3, 5 or 6 times a power of ten seconds.
  std::uint64_t count_up_to(Duration bound) const;
  // Within a third of the true value. 0 if there is none.
  double quantile_ms(double share) const;

  static constexpr std::size_t bound_count = 80;

 private:
  std::array<std::uint64_t, bound_count + 1> buckets_{};
  std::uint64_t count_ = 0;
  double total_ms_ = 0;
  Duration min_ = Duration::max();
  Duration max_{};
};

}  // namespace backstop::observe
