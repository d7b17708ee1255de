#pragma once

#include "gateway/delivery/relay.hpp"

namespace backstop::gateway {

// Turns one attempt's reply into what the caller gets: amended, and in the caller's dialect.
class Delivery {
 public:
  using Options = Relay::Options;
  // All of the arguments but `options` outlive the delivery.
  Delivery(Options options, const dialect::CallerDialect& dialect, const inspect::Expectation& expectation,
           StreamGate& gate);

  inspect::FrameSink* sink() { return relay_ ? &*relay_ : nullptr; }  // null unless the caller streams
  std::size_t held_bytes() const { return relay_ ? relay_->held_bytes() : 0; }
  void discard() { relay_.reset(); }
  // The reply goes on in another response, so the provider's own bytes do not tell the whole of it.
  void note_continuation();

  // For an attempt that resumes a stream. Whether it is already plain that its text does not fit on:
  bool seam_refused() const { return relay_ && relay_->seam_refused(); }
  // Whether the reply, which has ended, carries the stream on.
  bool check_seam(const dialect::Reply& reply) { return !relay_ || relay_->check_seam(reply); }

  // Whether the amendments leave alone what the caller already has.
  bool can_make(const std::vector<inspect::Amendment>& amendments) const {
    return !relay_ || relay_->can_make(amendments);
  }
  bool has_misread(const dialect::Reply& reply, const std::vector<inspect::Amendment>& amendments) const {
    return relay_ && relay_->has_misread(reply, amendments);
  }

  // For a caller that does not stream. The view lasts as long as this and `reader`.
  std::string_view body(inspect::ReplyReader& reader, const std::vector<inspect::Amendment>& amendments);

  // Each writes the rest of the stream, to its end.
  void finish_stream(CallerStream& stream, inspect::ReplyReader& reader,
                     const std::vector<inspect::Amendment>& amendments);
  // The text of `own` has gone out, and its calls were bad. `repaired` is a later attempt's reply, amended.
  void finish_stream_with_calls(CallerStream& stream, const dialect::Reply& own,
                                const dialect::Reply& repaired);

 private:
  Options options_;
  const dialect::CallerDialect& dialect_;
  const inspect::Expectation& expectation_;
  std::optional<Relay> relay_;
  bool continued_ = false;
  std::string body_;
};

}  // namespace backstop::gateway
