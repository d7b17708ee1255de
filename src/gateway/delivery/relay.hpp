#pragma once

#include "backstop/inspect/reply_reader.hpp"
#include "backstop/inspect/rewriter.hpp"
#include "gateway/delivery/hold_rules.hpp"
#include "gateway/delivery/part_sender.hpp"
#include "gateway/delivery/resumption.hpp"

namespace backstop::gateway {

// Gives a streaming caller one attempt's reply: as it comes where that is safe, and the rest after
// inspection. The caller gets the provider's own frames for as long as they are right, and events that
// Backstop writes otherwise.
class Relay final : public inspect::FrameSink {
 public:
  struct Options {
    bool native = false;  // the provider speaks the caller's dialect
    bool live = false;    // output may go out before it has passed inspection
    // The stream that this attempt is to carry on, after the text that an earlier one sent.
    const CallerStream* resumes = nullptr;
    bool hides_usage = false;  // Backstop asked the stream for its usage, and the caller did not
  };
  Relay(Options options, const inspect::Expectation& expectation, StreamGate& gate);

  void on_frame(const Frame& frame, std::span<const dialect::Event> events, dialect::Reply& reply) override;
  std::size_t held_bytes() const { return held_bytes_ + parts_.sent_bytes(); }
  void stop_relaying() { relays_frames_ = false; }

  bool seam_refused() const { return resumption_ && resumption_->refused(); }
  bool check_seam(const dialect::Reply& reply) { return !resumption_ || resumption_->conclude(reply); }

  // Whether the amendments leave alone what the caller already has.
  bool can_make(const std::vector<inspect::Amendment>& amendments) const;
  // Whether text that was restored as it streamed has turned out to mean something else.
  bool has_misread(const dialect::Reply& reply, const std::vector<inspect::Amendment>& amendments) const;

  // Each writes the rest of the stream, to its end.
  void finish(CallerStream& stream, dialect::Reply& reply, const std::vector<inspect::Amendment>& amendments);
  void finish_with_calls(CallerStream& stream, const dialect::Reply& own, const dialect::Reply& repaired);

 private:
  struct HeldFrame {
    std::string name;
    std::string data;
    std::vector<inspect::Site> sites;
  };

  bool is_unwanted_usage(std::span<const dialect::Event> events, const dialect::Reply& reply) const;
  void hold(const Frame& frame, std::span<const dialect::Event> events, const dialect::Reply& reply);
  void note_end_of_text(std::span<const dialect::Event> events, const dialect::Reply& reply);
  void enter(CallerStream& stream, const dialect::Reply& reply);
  void relay(const Frame& frame);
  void relay_held(inspect::Rewriter* rewriter);
  void salvage_held();

  Options options_;
  const inspect::Expectation& expectation_;
  StreamGate& gate_;
  bool relays_frames_;
  HoldRules rules_;
  PartSender parts_;
  std::optional<Resumption> resumption_;
  bool has_frames_ = false;
  bool behind_ = true;  // something is waiting, or nothing has gone out
  std::vector<HeldFrame> held_;
  std::size_t held_bytes_ = 0;
};

}  // namespace backstop::gateway
