#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <limits>

namespace backstop::schema {

// A bound on the compiling, cleaning and checking of schemas. Work is counted in units of about a nanosecond.
struct WorkLimit {
  std::int64_t units = std::numeric_limits<std::int64_t>::max();
  const std::atomic<bool>* cancelled = nullptr;  // another thread may set it
};

// What an event loop can spare without its other requests noticing.
inline constexpr WorkLimit event_loop_limit{.units = 4'000'000};

// Runs `task`, and says whether it finished. If the schema work within it passes the limit, the task is
// unwound from there, so it must be safe to run again. Schemas and forms that were completed stay cached.
[[nodiscard]] bool run_within(WorkLimit limit, const std::function<void()>& task);

}  // namespace backstop::schema
