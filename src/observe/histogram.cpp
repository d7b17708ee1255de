#include "observe/histogram.hpp"

#include <algorithm>
#include <numeric>

namespace backstop::observe {
namespace {

constexpr auto bucket_bounds = [] {
  constexpr std::array steps{100, 125, 150, 200, 250, 300, 400, 500, 600, 800};
  std::array<Duration, Histogram::bound_count> bounds{};
  std::chrono::microseconds unit(1);
  for (std::size_t at = 0; at < bounds.size(); ++at) {
    if (at > 0 && at % steps.size() == 0) unit *= 10;
    bounds[at] = unit * steps[at % steps.size()];
  }
  return bounds;
}();

std::size_t bucket_of(Duration duration) {
  return static_cast<std::size_t>(std::ranges::lower_bound(bucket_bounds, duration) - bucket_bounds.begin());
}

}  // namespace

void Histogram::add(Duration duration) {
  ++buckets_[bucket_of(duration)];
  ++count_;
  total_ms_ += to_milliseconds(duration);
  min_ = std::min(min_, duration);
  max_ = std::max(max_, duration);
}

Histogram& Histogram::operator+=(const Histogram& other) {
  std::ranges::transform(buckets_, other.buckets_, buckets_.begin(), std::plus{});
  count_ += other.count_;
  total_ms_ += other.total_ms_;
  min_ = std::min(min_, other.min_);
  max_ = std::max(max_, other.max_);
  return *this;
}

std::uint64_t Histogram::count_up_to(Duration bound) const {
  return std::reduce(buckets_.data(), buckets_.data() + bucket_of(bound) + 1);
}

double Histogram::quantile_ms(double share) const {
  double rank = share * static_cast<double>(count_);
  for (std::size_t at = 0; at < buckets_.size(); ++at) {
    const auto here = static_cast<double>(buckets_[at]);
    if (here > 0 && rank <= here) {
      const double low = to_milliseconds(at == 0 ? min_ : std::max(min_, bucket_bounds[at - 1]));
      const double high = to_milliseconds(at == bound_count ? max_ : std::min(max_, bucket_bounds[at]));
      return low + (high - low) * rank / here;
    }
    rank -= here;
  }
  return max_ms();
}

}  // namespace backstop::observe
