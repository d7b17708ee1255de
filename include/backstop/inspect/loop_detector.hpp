#pragma once

#include <memory>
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

// Watches output for a decoder that is stuck. Its verdicts do not depend on how the text is cut up.
class LoopDetector {
 public:
  explicit LoopDetector(LoopHints hints);
  LoopDetector(LoopDetector&&) noexcept;
  LoopDetector& operator=(LoopDetector&&) noexcept;
  ~LoopDetector();

  // True once the output so far is a loop that should be cut off.
  bool feed(std::string_view text);
  // The output ended at its token limit: was it repeating? This takes less evidence than a cut does.
  bool repeating_at_limit() const;
  // What kind of repetition was seen, without any of the text.
  std::string describe() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace backstop::inspect
