#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "backstop/observe/record.hpp"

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

inline Ending ending_of(const RequestRecord& request) {
  constexpr int hung_up_status = 499;
  if (request.status == hung_up_status) return Ending::abandoned;
  return request.rejected.empty() ? static_cast<Ending>(request.outcome) : Ending::rejected;
}

constexpr bool has_outcome(Ending ending) { return ending < Ending::abandoned; }
constexpr bool is_rescue(Ending ending) { return ending > Ending::first_try && ending < Ending::failed; }

using backstop::name_of;
inline std::string_view name_of(Ending ending) {
  if (has_outcome(ending)) return name_of(static_cast<Outcome>(ending));
  return ending == Ending::abandoned ? "abandoned" : "rejected";
}

}  // namespace backstop::observe
