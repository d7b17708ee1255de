#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "backstop/observe/record.hpp"
#include "observe/histogram.hpp"

namespace backstop::observe {

// The values of Outcome, then the two ways in which a request ends without one.
enum class Ending : std::size_t {
  first_try,
  healed,
  retried,
  repaired,
  fallback,
  resumed,
  split,
  failed,
  abandoned,
  rejected
};
static_assert(static_cast<std::size_t>(Ending::abandoned) == outcome_count);
inline constexpr std::size_t ending_count = outcome_count + 2;
using EndingCounts = std::array<std::uint64_t, ending_count>;

constexpr Ending ending_of(Outcome outcome) { return static_cast<Ending>(outcome); }
Ending ending_of(const RequestRecord& request);
std::string_view name_of(Ending ending);
using backstop::name_of;

// The schema paths that fail most, in bounded memory. Once there are too many to keep, counts are lower
// bounds.
class PathCounts {
 public:
  struct Entry {
    std::string path;
    std::uint64_t count = 0;
    std::uint64_t inherited = 0;  // the weight of the entry it replaced
  };
  void add(std::string_view path, std::uint64_t count = 1);
  PathCounts& operator+=(const PathCounts& other);

  std::uint64_t total() const { return total_; }
  std::vector<Entry> top() const;
  // The field that causes most violations, once there are enough to tell.
  std::optional<Entry> dominant() const;

 private:
  std::vector<Entry> entries_;
  std::uint64_t total_ = 0;
};

// What is counted for one target on one route. Sums of these give a route, a target and the whole.
struct Figures {
  // Of the requests that ended here.
  EndingCounts endings{};
  std::uint64_t attempts_of_requests = 0;
  Histogram request_latency;  // of those with an Outcome

  // Of the attempts made here. A skipped target counts as a failure but not as an attempt.
  struct CureCount {
    std::uint64_t tried = 0;
    std::uint64_t worked = 0;
  };
  struct Tokens {
    std::uint64_t input = 0;
    std::uint64_t output = 0;
  };
  Histogram attempt_latency;
  std::uint64_t cancelled = 0;
  std::array<std::uint64_t, failure_kind_count> failures{};
  std::array<CureCount, cure_count> cures{};
  CureCount healing;
  Tokens delivered;
  Tokens discarded;
  PathCounts schema_paths;

  void add(const AttemptRecord& attempt);
  void add_ending(const RequestRecord& request);
  Figures& operator+=(const Figures& other);

  // Healing and each Cure that was ever tried.
  std::vector<std::pair<std::string_view, CureCount>> cures_tried() const;
};

template <class Value>
using ByName = std::map<std::string, Value, std::less<>>;

// Figures by route and target, with a bounded number of names whatever callers send.
class Ledger {
 public:
  static constexpr std::string_view no_name = "(none)";
  static constexpr std::string_view overflow_name = "(other)";
  static constexpr std::size_t max_routes = 256;
  static constexpr std::size_t max_cells = 1024;
  static constexpr std::size_t max_chosen_models = 64;

  void add(const RequestRecord& request);

  const ByName<ByName<Figures>>& routes() const { return routes_; }
  ByName<Figures> targets() const;
  const ByName<std::uint64_t>& rejections() const { return rejections_; }

 private:
  Figures& cell(ByName<Figures>& route, std::string_view target);
  Figures& cell(ByName<Figures>& route, const AttemptRecord& attempt);

  ByName<ByName<Figures>> routes_;
  ByName<std::uint64_t> rejections_;
  std::size_t cells_ = 0;
  std::size_t chosen_models_ = 0;
};

Figures sum_of(const ByName<Figures>& parts);

}  // namespace backstop::observe
