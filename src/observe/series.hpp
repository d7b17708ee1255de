#pragma once

#include <chrono>
#include <vector>

#include "observe/ending.hpp"

namespace backstop::observe {

// Requests by the step of time in which they ended.
class Series {
 public:
  static constexpr std::int64_t length = 120;
  struct Point {
    std::int64_t step = 0;
    EndingCounts endings{};
    std::uint64_t timed = 0;  // requests with an Outcome
    Duration total{};
    Duration slowest{};
  };

  explicit Series(std::chrono::seconds step) : step_(step) {}
  void add(Duration uptime, Ending ending, Duration latency);
  Series& operator+=(const Series& other);

  std::chrono::seconds step() const { return step_; }
  // Oldest first, back to the start at most; the last is the step that holds `uptime`.
  std::vector<Point> points(Duration uptime) const;

 private:
  Point& point_at(std::int64_t step);

  std::chrono::seconds step_;
  std::vector<Point> points_;  // oldest first; a step without requests has none
};

}  // namespace backstop::observe
