#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "backstop/observe/record.hpp"
#include "observe/ending.hpp"
#include "observe/histogram.hpp"
#include "observe/path_counts.hpp"

namespace backstop::observe {

// What some attempts used.
struct Consumption {
  cost::Tokens tokens;
  std::int64_t estimated_tokens = 0;
  cost::Money cost;  // of the priced attempts
  std::uint64_t priced_attempts = 0;
  std::uint64_t unpriced_attempts = 0;  // that used tokens

  void add(const AttemptRecord& attempt);
  Consumption& operator+=(const Consumption& other);
  std::array<std::pair<std::string_view, std::int64_t>, 4> token_details() const;
};

// The calls to a target that got no answer since its last one that did. The circuit does not tell this: it
// stays closed over a refused key, and over hangs that callers give up on first.
struct Outage {
  // Moments are times since the process started, and zero is never.
  Duration last_answer{};
  Duration first_miss{};
  Duration last_miss{};
  std::uint64_t misses = 0;
  std::string_view cause;  // of the last miss: a kind of failure, or no_answer

  void note_answer(Duration moment);
  void note_miss(Duration moment, std::string_view why);
  Outage& operator+=(const Outage& other);

  std::string_view verdict() const;  // ok, unsteady, failing or unknown
};

// What is counted for one client's use of one target on one route. Sums of these give all the rest.
struct Figures {
  // Of the requests that ended here.
  EndingCounts endings{};
  std::uint64_t unanswered = 0;  // failed or abandoned before the caller got any output
  std::uint64_t attempts_of_requests = 0;
  Histogram request_latency;  // of those with an Outcome
  struct Splits {
    std::uint64_t parts = 0;
    std::uint64_t items_at_fault = 0;
    std::uint64_t failed_items = 0;
  } splits;

  // Of the attempts made here. A skipped target counts as a failure but not as an attempt.
  struct CureCount {
    std::uint64_t tried = 0;
    std::uint64_t worked = 0;
  };
  Histogram attempt_latency;
  std::uint64_t cancelled = 0;
  Duration waited{};
  Consumption delivered;
  Consumption discarded;
  Consumption lost_races;  // the share of `discarded` that hedging added
  Outage outage;
  std::array<std::uint64_t, failure_kind_count> failures{};
  std::array<CureCount, cure_count> cures{};
  CureCount healing;
  PathCounts schema_paths;

  void add(const RequestRecord& request, const AttemptRecord& attempt, Duration moment);
  void add_ending(const RequestRecord& request);
  Figures& operator+=(const Figures& other);

  std::uint64_t ended(Ending ending) const { return endings[static_cast<std::size_t>(ending)]; }
  const CureCount& hedges() const { return cures[static_cast<std::size_t>(Cure::hedge)]; }
  // Healing and each Cure that was ever tried.
  std::vector<std::pair<std::string_view, CureCount>> cures_tried() const;
};

}  // namespace backstop::observe
