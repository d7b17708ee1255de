#include "backstop/inspect/loop_watch.hpp"

#include <algorithm>

#include "inspect/loop_repetition.hpp"

namespace backstop::inspect {
namespace {

constexpr std::size_t most_live_repetition = 64000;  // characters

// Prose has about four and JSON about three, so an estimate of tokens is low and lets the answer run.
constexpr std::int64_t characters_per_token = 5;

// Few parts are written at a time, so older ones need no detector.
constexpr std::size_t watched_parts_per_choice = 4;

}  // namespace

std::optional<Failure> LoopWatch::see(const dialect::Event& event, const dialect::Reply& reply) {
  using Kind = dialect::Event::Kind;
  if (event.kind == Kind::usage && event.usage.output > reported_tokens_) {
    reported_tokens_ = event.usage.output;
    characters_since_report_ = 0;
  }
  if (event.kind != Kind::delta || event.text.empty() || !is_generated(event.part_kind)) return std::nullopt;
  // Some servers send all the arguments so far in each piece, which would look like a loop.
  if (event.replaces) return std::nullopt;
  characters_since_report_ += static_cast<std::int64_t>(count_characters(event.text));

  // Arguments that come as one finished object are past looping, and so is a choice that has ended.
  if (!expectation_.detect_loops || event.source.is_object() || event.choice >= reply.choices.size()) {
    return std::nullopt;
  }
  const dialect::Choice& choice = reply.choices[event.choice];
  if (event.part >= choice.parts.size() || choice.finish != dialect::Finish::none) return std::nullopt;

  LoopDetector& detector = detector_for(event, reply);
  detector.feed(event.text);
  if (const auto& loop = detector.loop(); loop && is_worth_cutting(*loop)) {
    return Failure{.kind = FailureKind::loop,
                   .detail = "the output was cut off in a loop: " + loop->description};
  }
  if (checkpoint_done_ || !has_passed(expectation_.checkpoint)) return std::nullopt;
  checkpoint_done_ = true;
  const auto loop = detector.loop_at_limit();
  if (!loop || !is_worth_cutting(*loop)) return std::nullopt;
  return Failure{.kind = FailureKind::loop,
                 .detail = "the output reached its usual token limit while repeating: " + loop->description};
}

bool LoopWatch::has_passed(std::optional<std::int64_t> tokens) const {
  if (!tokens) return false;
  // A limit holds for each choice, and the count is of them all.
  const std::int64_t choices = std::max<std::int64_t>(1, expectation_.request->choices);
  return (reported_tokens_ + characters_since_report_ / characters_per_token) / choices > *tokens;
}

LoopDetector& LoopWatch::detector_for(const dialect::Event& event, const dialect::Reply& reply) {
  for (WatchedPart& watched : parts_) {
    if (watched.choice == event.choice && watched.part == event.part) return watched.detector;
  }
  if (parts_.size() >= watched_parts_per_choice * reply.choices.size()) parts_.erase(parts_.begin());
  const LoopHints hints = expectation_.hints_for(reply.choices[event.choice].parts[event.part]);
  parts_.push_back({.choice = event.choice, .part = event.part, .detector = LoopDetector(hints)});
  return parts_.back().detector;
}

bool LoopWatch::is_worth_cutting(const Loop& loop) const {
  if (loop.prospect == Loop::Prospect::endless) return true;
  if (loop.prospect == Loop::Prospect::invalid && expectation_.validate) return true;
  switch (expectation_.loop_cut) {
    case LoopCut::early:
      return true;
    case LoopCut::live:
      return loop.characters >= most_live_repetition;
    case LoopCut::if_hopeless:
      break;
  }
  return false;
}

std::optional<Loop> loop_at_limit(const dialect::Part& part, const Expectation& expectation) {
  if (!expectation.detect_loops || !is_generated(part.kind)) return std::nullopt;
  LoopDetector detector(expectation.hints_for(part));
  detector.feed(part.text);
  return detector.loop_at_limit();
}

}  // namespace backstop::inspect
