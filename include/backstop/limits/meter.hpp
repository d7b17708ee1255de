#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "backstop/core/time.hpp"

namespace backstop::limits {

// What can be limited, as an index into Amounts. Dollars are counted in billionths.
enum Meter : std::size_t { budget_usd, budget_tokens, requests_per_minute, tokens_per_minute, concurrent };

inline constexpr std::array meters{budget_usd, budget_tokens, requests_per_minute, tokens_per_minute,
                                   concurrent};
inline constexpr std::array<std::string_view, meters.size()> meter_names{
    "budget_usd", "budget_tokens", "requests_per_minute", "tokens_per_minute", "concurrent"};

constexpr bool is_budget(Meter meter) { return meter == budget_usd || meter == budget_tokens; }

using Amounts = std::array<std::int64_t, meters.size()>;
using OptionalAmounts = std::array<std::optional<std::int64_t>, meters.size()>;

// Rates go by the steady clock, and budgets by the calendar.
struct Moment {
  Time steady;
  std::chrono::sys_seconds utc;
};

// What a request is known to need before it is sent.
struct Demand {
  std::int64_t input_tokens = 0;
  std::optional<std::int64_t> max_output_tokens;
  std::int64_t input_nanodollars = 0;
  double nanodollars_per_output_token = 0;
};

// What all its attempts came to.
struct Usage {
  std::int64_t tokens = 0;
  std::int64_t nanodollars = 0;
  bool answered = false;  // so that it shows what answers take
};

}  // namespace backstop::limits
