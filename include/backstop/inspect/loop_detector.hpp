#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "backstop/core/json.hpp"

namespace backstop::inspect {

// What the request says about one stretch of output.
struct LoopHints {
  enum class Channel { text, reasoning, json };  // json: a structured answer or a call's arguments
  Channel channel = Channel::text;
  json::Value schema;  // that the output should satisfy, if any; must outlive the detector
};

// Repetition at the end of some output.
struct Loop {
  enum class Prospect {
    may_end,  // good output can look like this too
    endless,  // white space or digits in JSON, which nothing needs
    invalid,  // the schema forbids it, however it ends
  };
  Prospect prospect = Prospect::may_end;
  bool counts = false;         // or drifts: its copies are not exact, so it is less surely a loop
  std::size_t characters = 0;  // how long it has run
  std::string description;     // without any of the text

  bool operator==(const Loop&) const = default;
};

// Watches output for a decoder that is stuck. Its verdicts do not depend on how the text is cut up.
class LoopDetector {
 public:
  explicit LoopDetector(LoopHints hints);
  LoopDetector(LoopDetector&&) noexcept;
  LoopDetector& operator=(LoopDetector&&) noexcept;
  ~LoopDetector();

  void feed(std::string_view text);
  // The loop that the output is in, on evidence strong enough to cut it off.
  const std::optional<Loop>& loop() const;
  // The same for output that has used up its tokens, which takes less evidence.
  std::optional<Loop> loop_at_limit() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace backstop::inspect
