#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace backstop {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

// Reads "500ms", "20s", "20 s", "1.5m", "1h" or "1m30s". A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);

// The shortest spelling that parse_duration reads back, to the millisecond.
std::string format_duration(Duration duration);

inline double to_milliseconds(Duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

}  // namespace backstop
