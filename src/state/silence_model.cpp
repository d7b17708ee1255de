#include "backstop/state/silence_model.hpp"

#include <algorithm>
#include <cmath>
#include <functional>

namespace backstop::state {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t window = 256;
constexpr Duration shortest_threshold = 2s;
// The threshold is this many times the 99th percentile. A percentile alone would not do: when 8% of calls
// hang, it lies among the hangs. Beyond three times, even a tail as heavy as 1/x holds under 1% of calls.
constexpr int margin = 3;
constexpr std::uint64_t enough_samples = 20;

}  // namespace

void Silences::record(Duration silence) {
  const bool was_only_slow =
      diversions_.longest > Duration() && silence > shortest_threshold && silence > threshold();
  // Such a call stands for those that were given up too, and so is enough to move the percentile.
  const int weight = was_only_slow ? 4 : 1;
  if (was_only_slow) diversions_ = {};

  const auto ms = static_cast<std::uint32_t>(std::clamp<Duration>(silence, 0ms, 24h) / 1ms);
  for (int i = 0; i < weight; ++i, ++count_) {
    if (recent_ms_.size() < window) {
      recent_ms_.push_back(ms);
    } else {
      recent_ms_[count_ % window] = ms;
    }
  }
}

void Silences::record_diverted(Duration silence) {
  diversions_.longest = std::max(diversions_.longest, silence);
  ++diversions_.since_probe;
}

std::optional<Duration> Silences::threshold() const {
  Duration least = shortest_threshold;
  if (count_ < enough_samples) {
    if (!cold_) return std::nullopt;
    // Each three samples halve the distrust.
    const double distrust = std::exp2(-static_cast<double>(count_) / 3);
    least = std::max(least, std::chrono::duration_cast<Duration>(*cold_ * distrust));
  }
  if (recent_ms_.empty()) return least;
  std::vector<std::uint32_t> longest_first = recent_ms_;
  const auto percentile = longest_first.begin() + (std::ssize(longest_first) + 40) / 100;
  std::ranges::nth_element(longest_first, percentile, std::greater());
  return std::max<Duration>(least, std::chrono::milliseconds(*percentile) * margin);
}

Duration Silences::patience_before_diverting(Time now) {
  if (diversions_.since_probe < diversions_.between_probes || now < diversions_.probe_until) return {};
  // Where they really are hangs, each probe is a long wait for nothing, so probes become rare.
  constexpr int most_between_probes = 128;
  diversions_.since_probe = 0;
  diversions_.between_probes = std::min(diversions_.between_probes * 4, most_between_probes);
  const Duration patience = diversions_.longest * 4;
  diversions_.probe_until = now + patience;
  return patience;
}

}  // namespace backstop::state
