#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

namespace backstop {

using Time = std::chrono::steady_clock::time_point;
using Duration = Time::duration;

class Clock {
 public:
  static Time now() { return instant != Time() ? instant : std::chrono::steady_clock::now(); }

  // While one lasts, now() stands still on its thread. Handling one input asks for the time a dozen times
  // within microseconds, and each reading of the real clock stalls the CPU.
  class Instant {
   public:
    Instant() { instant = std::chrono::steady_clock::now(); }
    Instant(const Instant&) = delete;
    Instant& operator=(const Instant&) = delete;
    ~Instant() { instant = Time(); }
  };

 private:
  static inline thread_local constinit Time instant;
};

// Reads "500ms", "20s", "20 s", "1.5m", "1h" or "1m30s". A bare number is seconds.
std::optional<Duration> parse_duration(std::string_view text);

// The shortest spelling that parse_duration reads back, to the millisecond.
std::string format_duration(Duration duration);

inline double to_milliseconds(Duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

}  // namespace backstop
