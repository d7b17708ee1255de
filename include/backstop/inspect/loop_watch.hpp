#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "backstop/inspect/inspect.hpp"

namespace backstop::inspect {

// Watches the parts of one streamed reply, and decides when the stream is not worth reading on.
class LoopWatch {
 public:
  // `expectation` must outlive the watch. Its `loop_cut` may change while the stream runs.
  explicit LoopWatch(const Expectation& expectation) : expectation_(expectation) {}

  // Takes each event after it was applied to `reply`. Gives a `loop` if the stream should be cut off.
  std::optional<Failure> see(const dialect::Event& event, const dialect::Reply& reply);

  // The output has passed `enforced_limit`, and should be ended as the provider would at a token limit.
  bool past_enforced_limit() const { return has_passed(expectation_.enforced_limit); }

  void discard() { parts_.clear(); }

 private:
  struct WatchedPart {
    std::size_t choice;
    std::size_t part;
    LoopDetector detector;
  };

  bool has_passed(std::optional<std::int64_t> tokens) const;
  LoopDetector& detector_for(const dialect::Event& event, const dialect::Reply& reply);
  bool is_worth_cutting(const Loop& loop) const;

  const Expectation& expectation_;
  std::vector<WatchedPart> parts_;
  std::int64_t reported_tokens_ = 0;
  std::int64_t characters_since_report_ = 0;
  bool checkpoint_done_ = false;
};

// The loop that `part` was in when it ran into its token limit, if any.
std::optional<Loop> loop_at_limit(const dialect::Part& part, const Expectation& expectation);

}  // namespace backstop::inspect
