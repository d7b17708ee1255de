#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "backstop/cost/prices.hpp"

namespace backstop::cost {

// What one token costs, in trillionths of a dollar.
struct Rate {
  struct Tier {
    std::int64_t above_input_tokens = 0;
    std::int64_t picodollars = 0;
  };
  std::int64_t picodollars = 0;
  std::vector<Tier> tiers;  // a call whose input is that long pays the tier's rate for all its tokens
};

std::int64_t picodollars_per_token(double dollars_per_million);

// A share without a rate of its own pays that of its total.
struct Rates {
  Rate input;
  std::optional<Rate> cached_input;
  std::optional<Rate> cache_write;
  std::optional<Rate> cache_write_1h;
  Rate output;
  std::optional<Rate> reasoning;
  Money per_call;
};

// Rates, and when they hold. Times are in UTC.
struct Tariff {
  struct Hours {
    std::chrono::seconds start{};
    std::chrono::seconds end{};  // before `start` if they span midnight
  };
  Rates rates;
  std::optional<std::chrono::sys_days> from;
  std::optional<Hours> hours;
};

struct Price {
  std::vector<Tariff> tariffs;  // never empty. The last that holds counts, or else the first
};

}  // namespace backstop::cost
