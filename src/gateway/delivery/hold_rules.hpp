#pragma once

#include <map>
#include <span>

#include "backstop/inspect/call_markup.hpp"
#include "backstop/inspect/inspect.hpp"

namespace backstop::gateway {

// Decides of each frame of a live stream whether the caller may have it yet.
class HoldRules {
 public:
  enum class Verdict {
    content,  // it may go, with all that is waiting
    filler,   // it may go if the stream has begun and nothing is waiting
    wait,
  };

  // With `relayed`, the caller gets the provider's own frames.
  HoldRules(const inspect::Expectation& expectation, bool relayed);

  // `reply` has had the events applied.
  Verdict judge(std::span<const dialect::Event> events, const dialect::Reply& reply);

  // How much of a part's text comes before any call that was written as text.
  std::size_t prose_bytes(std::size_t choice, std::size_t part) const;

 private:
  struct MarkupWatch {
    explicit MarkupWatch(const inspect::Expectation& expectation) : watch(expectation) {}
    inspect::CallMarkupWatch watch;
    bool suspects = false;
  };

  void watch_for_markup(const dialect::Event& event);
  void watch_for_removals(const dialect::Event& event, const dialect::Reply& reply);

  const inspect::Expectation& expectation_;
  bool relayed_;
  std::span<const std::string> stops_;  // those that Backstop applies itself
  bool has_begun_ = false;
  bool holds_the_rest_ = false;
  bool may_begin_removal_ = false;
  std::map<std::pair<std::size_t, std::size_t>, MarkupWatch> markup_;  // by choice and part
  std::size_t suspect_parts_ = 0;
};

}  // namespace backstop::gateway
