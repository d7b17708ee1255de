#pragma once

#include <vector>

#include "backstop/config/limits.hpp"
#include "backstop/core/json_writer.hpp"
#include "backstop/limits/meter.hpp"

// Counts that lapse: with the calendar, or after a minute.
namespace backstop::limits {

// Above every limit, and low enough that a few amounts can be added without overflow.
inline constexpr std::int64_t largest_amount = 1'100'000'000'000'000'000;
inline std::int64_t capped_sum(std::int64_t a, std::int64_t b) { return std::min(a + b, largest_amount); }
std::optional<std::int64_t> read_amount(json::Value value);

std::chrono::sys_seconds end_of(config::Period period, std::chrono::sys_seconds now);

// What was spent this hour, day and month. All three are kept, so that a budget's `per` can change.
class Spending {
 public:
  struct Sum {
    std::chrono::sys_seconds until;
    std::int64_t tokens = 0;
    std::int64_t nanodollars = 0;
  };

  Sum in(config::Period period, std::chrono::sys_seconds now) const;

  void add(const Usage& usage, std::chrono::sys_seconds now);
  void add(const Spending& other, std::chrono::sys_seconds now);
  Spending beyond(const Spending& other, std::chrono::sys_seconds now) const;

  void write(json::Writer& out) const;
  static std::optional<Spending> read(json::Value value);

 private:
  void add_to(config::Period period, const Sum& more, std::chrono::sys_seconds now);

  std::array<Sum, 3> sums_;  // by config::Period
};

// What was used in the last minute, to the second.
class Window {
 public:
  void add(std::int64_t amount, Time now);
  void add(const Window& other);
  std::int64_t total(Time now);
  // How long until so much has lapsed.
  Duration time_to_free(std::int64_t amount, Time now) const;

  // Times are written as distances, so that replicas' clocks need not agree.
  void write(json::Writer& out, Time now) const;
  static Window read(json::Value value, Time written);

 private:
  struct Bucket {
    Time until;
    std::int64_t amount = 0;
  };
  std::vector<Bucket> buckets_;  // oldest first
  std::int64_t total_ = 0;
};

}  // namespace backstop::limits
