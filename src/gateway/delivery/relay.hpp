#pragma once

#include "backstop/inspect/reply_reader.hpp"
#include "backstop/inspect/rewriter.hpp"
#include "gateway/delivery/caller_stream.hpp"

namespace backstop::gateway {

// Decides which frames of one attempt a streaming caller gets at once and which wait for inspection, and
// writes both to the caller's stream once it has been granted that.
class Relay final : public inspect::FrameSink {
 public:
  struct Options {
    bool native = false;  // the provider's own frames are relayed
    bool live = false;
    bool plain_text = false;  // the text will not be needed whole
    std::string_view nonce;
  };
  Relay(Options options, StreamGate& gate) : options_(options), gate_(gate) {}

  void on_frame(const Frame& frame, std::span<const dialect::Event> events, dialect::Reply& reply) override;
  void write_to(CallerStream& stream) { stream_ = &stream; }
  std::size_t held_bytes() const { return held_bytes_; }

  // Whether the amendments leave alone what the caller already has.
  bool can_make(const std::vector<inspect::Amendment>& amendments, const dialect::Reply& reply) const;

  // Each writes the rest of the stream, to its end.
  void relay_rest(const std::vector<inspect::Amendment>& amendments);
  void write_rest(const dialect::Reply& reply);
  void write_calls_instead(const dialect::Reply& sent_reply, const dialect::Reply& repaired);

 private:
  struct Sent {
    std::size_t size = 0;
    bool signature = false;
    bool ended = false;
  };
  struct Held {
    std::string name;
    std::string data;
    std::vector<inspect::Site> sites;
  };

  bool must_wait(std::span<const dialect::Event> events, const dialect::Reply& reply);
  bool may_be_nonce(const dialect::Event& event, const dialect::Reply& reply);
  void relay(const Frame& frame);
  void relay_held(inspect::Rewriter* rewriter);
  void note_sent(const dialect::Reply& reply, std::size_t choice, std::size_t part);
  void forget_sent_text(dialect::Reply& reply, std::size_t choice, std::size_t part);
  const Sent* sent(std::size_t choice, std::size_t part) const;

  void write(const dialect::Event& event, const dialect::Reply& reply, std::string& out);
  void write_start(const dialect::Reply& reply, std::string& out);
  void write_unsent(const dialect::Reply& reply);
  void write_ending(const dialect::Reply& reply);

  Options options_;
  StreamGate& gate_;
  CallerStream* stream_ = nullptr;  // null until it is granted
  bool started_ = false;            // the writer has had its `start`
  bool behind_ = false;             // some frame is waiting
  bool in_tail_ = false;            // all further frames wait
  std::vector<Held> held_;
  std::size_t held_bytes_ = 0;
  std::vector<std::vector<Sent>> sent_;  // by choice and part
};

}  // namespace backstop::gateway
