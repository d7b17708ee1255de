#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/core/time.hpp"

// The present state of the process, gathered for each reading of /stats or /metrics.
namespace backstop::observe {

// How long a silence may last before a hedge starts, as learned for one kind of request on one route.
struct HedgeThreshold {
  std::string route;
  std::string kind;  // such as "stream, schema, small"
  std::optional<Duration> before_output;
  std::optional<Duration> within_output;
  std::uint64_t samples = 0;
};

struct TargetHealth {
  std::string target;
  std::string_view circuit;  // closed; open; or half_open, only while a probe is in flight
  int failures_in_a_row = 0;
  std::vector<HedgeThreshold> hedge_thresholds;
  // The rates at which calls are paced. Empty while they are not.
  std::optional<double> requests_per_minute;
  std::optional<double> tokens_per_minute;
  std::size_t queued = 0;  // requests that wait for a turn
};

// One limit or budget, and what is left of it.
struct Allowance {
  std::string client;  // empty for all traffic
  // requests_per_minute, tokens_per_minute, concurrent, budget_tokens or budget_usd
  std::string_view name;
  double limit = 0;
  double remaining = 0;
  std::optional<Duration> resets_in;  // of a budget
};

struct Gauges {
  std::size_t requests_in_flight = 0;
  std::span<const TargetHealth> targets;
  std::span<const Allowance> allowances;
};

}  // namespace backstop::observe
