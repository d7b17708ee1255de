#include "observe/history.hpp"

#include <algorithm>

namespace backstop::observe {

void Series::add(Duration uptime, Ending ending, Duration latency) {
  const std::int64_t step = uptime / step_;
  Point& point = points_[static_cast<std::size_t>(step) % length];
  if (point.step != step) point = {.step = step};
  ++point.endings[static_cast<std::size_t>(ending)];
  if (static_cast<std::size_t>(ending) >= outcome_count) return;
  ++point.timed;
  point.total_ms += to_milliseconds(latency);
  point.max_ms = std::max(point.max_ms, to_milliseconds(latency));
}

std::vector<Series::Point> Series::points(Duration uptime) const {
  const std::int64_t last = uptime / step_;
  std::vector<Point> points;
  for (auto step = std::max<std::int64_t>(0, last + 1 - std::ssize(points_)); step <= last; ++step) {
    const Point& point = points_[static_cast<std::size_t>(step) % length];
    points.push_back(point.step == step ? point : Point{.step = step});
  }
  return points;
}

void RecentRequests::add(Ending ending, std::string_view line) {
  Ring& ring = ending == ending_of(Outcome::first_try) || ending == Ending::rejected ? plain_ : troubled_;
  Entry& entry = ring.entries[ring.next];
  ring.next = (ring.next + 1) % kept_of_each;
  entry.number = ++count_;
  entry.line.assign(line);
}

std::vector<std::string_view> RecentRequests::newest_first() const {
  std::vector<const Entry*> entries;
  for (const Ring* ring : {&plain_, &troubled_}) {
    for (const Entry& entry : ring->entries) {
      if (entry.number != 0) entries.push_back(&entry);
    }
  }
  std::ranges::sort(entries, std::greater{}, &Entry::number);
  std::vector<std::string_view> lines;
  lines.reserve(entries.size());
  for (const Entry* entry : entries) lines.emplace_back(entry->line);
  return lines;
}

}  // namespace backstop::observe
