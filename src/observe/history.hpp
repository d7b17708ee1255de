#pragma once

#include <array>
#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "observe/figures.hpp"

// The recent past, for the page.
namespace backstop::observe {

// Requests by the step of time in which they ended.
class Series {
 public:
  static constexpr std::size_t length = 120;
  struct Point {
    std::int64_t step = -1;
    EndingCounts endings{};
    std::uint64_t timed = 0;  // requests with an Outcome
    double total_ms = 0;
    double max_ms = 0;
  };

  explicit Series(std::chrono::seconds step) : step_(step) {}
  void add(Duration uptime, Ending ending, Duration latency);

  std::chrono::seconds step() const { return step_; }
  // Oldest first, back to the start at most; the last is the step that holds `uptime`.
  std::vector<Point> points(Duration uptime) const;

 private:
  std::chrono::seconds step_;
  std::array<Point, length> points_;
};

// The log lines of the latest requests. Those that needed a cure or failed are kept apart, so that healthy
// traffic does not push them out.
class RecentRequests {
 public:
  static constexpr std::size_t kept_of_each = 50;
  void add(Ending ending, std::string_view line);
  std::vector<std::string_view> newest_first() const;

 private:
  struct Entry {
    std::uint64_t number = 0;
    std::string line;
  };
  struct Ring {
    std::array<Entry, kept_of_each> entries;
    std::size_t next = 0;
  };
  Ring plain_;
  Ring troubled_;
  std::uint64_t count_ = 0;
};

}  // namespace backstop::observe
