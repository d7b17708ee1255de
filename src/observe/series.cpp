#include "observe/series.hpp"

#include <algorithm>

namespace backstop::observe {

Series::Point& Series::point_at(std::int64_t step) {
  if (!points_.empty() && points_.back().step == step) return points_.back();
  std::erase_if(points_, [&](const Point& point) { return point.step <= step - length; });
  const auto place = std::ranges::lower_bound(points_, step, {}, &Point::step);
  return place != points_.end() && place->step == step ? *place : *points_.insert(place, {.step = step});
}

void Series::add(Duration uptime, Ending ending, Duration latency) {
  Point& point = point_at(uptime / step_);
  ++point.endings[static_cast<std::size_t>(ending)];
  if (!has_outcome(ending)) return;
  ++point.timed;
  point.total += latency;
  point.slowest = std::max(point.slowest, latency);
}

Series& Series::operator+=(const Series& other) {
  for (const Point& part : other.points_) {
    Point& sum = point_at(part.step);
    std::ranges::transform(sum.endings, part.endings, sum.endings.begin(), std::plus{});
    sum.timed += part.timed;
    sum.total += part.total;
    sum.slowest = std::max(sum.slowest, part.slowest);
  }
  return *this;
}

std::vector<Series::Point> Series::points(Duration uptime) const {
  const std::int64_t last = uptime / step_;
  std::vector<Point> points;
  for (std::int64_t step = std::max<std::int64_t>(0, last + 1 - length); step <= last; ++step) {
    const auto found = std::ranges::lower_bound(points_, step, {}, &Point::step);
    points.push_back(found != points_.end() && found->step == step ? *found : Point{.step = step});
  }
  return points;
}

}  // namespace backstop::observe
