#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "backstop/core/frames.hpp"
#include "backstop/dialect/reply.hpp"

namespace backstop::inspect {

// Most frames of a stream differ from the one before only in their text and padding. Comparing the other
// bytes costs a fraction of parsing them, and gives the same event.
class FramePattern {
 public:
  FramePattern() = default;
  FramePattern(const FramePattern&) = delete;  // it points into itself
  FramePattern& operator=(const FramePattern&) = delete;

  // Takes `frame` as the pattern if all that it did was add text to a part, and otherwise has none.
  void learn(const Frame& frame, json::Value data, std::span<const dialect::Event> events);
  void forget() { known_ = false; }

  // The event of a frame that fits. Its views last until the next call.
  const dialect::Event* match(const Frame& frame);

  // A frame of the pattern that holds `json_string` as its text.
  std::string frame_with(std::string_view json_string) const;
  std::string_view name() const { return name_; }

 private:
  bool known_ = false;
  std::string name_;
  std::string data_;
  // Parts of `data_`, which is before + text + between + padding + after.
  std::string_view before_;
  std::string_view text_;
  std::string_view between_;
  std::string_view after_;
  bool has_padding_ = false;

  dialect::Event event_;
  json::Node node_{};
  json::Texts unescaped_;
  json::Document escaped_text_;
};

}  // namespace backstop::inspect
