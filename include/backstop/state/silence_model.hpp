#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backstop/core/time.hpp"

namespace backstop::state {

// How long one kind of silence lasts at one target, and so when a call is silent for far longer than usual.
class Silences {
 public:
  // `cold` is the threshold while nothing is known; nothing where a silence of any length is to be expected.
  explicit Silences(std::optional<Duration> cold) : cold_(cold) {}

  void record(Duration silence);  // that ended in output
  // A call was given up for another target's answer, so its silence was at least this long.
  void record_diverted(Duration silence);
  std::uint64_t count() const { return count_; }

  std::optional<Duration> threshold() const;

  // A call that is always given up never shows whether it hung or was slow. So now and then a request is left
  // to wait far longer than any was before; for the others this is zero.
  Duration patience_before_diverting(Time now);

 private:
  struct Diversions {
    Duration longest{};
    int since_probe = 0;
    int between_probes = 1;
    Time probe_until;
  };

  std::optional<Duration> cold_;
  std::vector<std::uint32_t> recent_ms_;
  std::uint64_t count_ = 0;
  Diversions diversions_;
};

// What one target's silences are like for one kind of request.
struct SilenceModel {
  Silences before_output;
  Silences within_output;  // the longest of each answer
};

// The threshold with no history. At twice this a silent call reaches its fallback, which for a call without
// streaming must be before Node's fetch gives up, at 300 s.
constexpr Duration cold_hedge_delay(bool streamed) { return std::chrono::seconds(streamed ? 45 : 115); }

}  // namespace backstop::state
