#pragma once

#include <optional>
#include <vector>

#include "backstop/inspect/inspect.hpp"
#include "backstop/schema/stream_restorer.hpp"
#include "gateway/delivery/caller_stream.hpp"

namespace backstop::gateway {

// Puts the parts of one attempt's reply into the caller's stream, and knows how much of each is there.
class PartSender {
 public:
  explicit PartSender(const inspect::Expectation& expectation) : expectation_(expectation) {}

  bool attached() const { return stream_ != nullptr; }
  void attach(CallerStream& stream) { stream_ = &stream; }
  CallerStream& stream() const { return *stream_; }

  // For a reply that carries on an earlier one's text, of which it repeats `overlap` bytes. Whatever else it
  // has before its new text is left out.
  void carry_on(const dialect::Reply& reply, std::size_t overlap);

  void leave_out_reasoning() { leaves_out_reasoning_ = true; }

  // What is new in a part that is still being written. `relayed` says that it went out in the provider's
  // frames.
  void send(dialect::Reply& reply, std::size_t choice, std::size_t index, bool relayed);
  // The rest of a part, given its final text.
  void send_rest(const dialect::Reply& reply, std::size_t choice, std::size_t index, std::string_view text);
  void send_ending(const dialect::Reply& reply);

  std::size_t sent_bytes() const;  // of which the stream keeps a copy
  std::size_t sent_bytes(std::size_t choice, std::size_t index) const;
  // Whether `text`, as the final text of a part, begins with what the caller has of it.
  bool agrees(std::size_t choice, std::size_t index, std::string_view text) const;
  bool restores(std::size_t choice, std::size_t index) const;  // the part, as it streams

 private:
  struct Progress {
    std::optional<std::size_t> number;  // in the caller's stream
    std::size_t taken = 0;              // bytes of the part that have been dealt with
    std::size_t repeated = 0;           // of those, the ones that an earlier attempt sent
    std::size_t earlier = 0;            // bytes of the caller's part that an earlier attempt sent
    bool left_out = false;
    std::optional<schema::StreamRestorer> restorer;
  };

  const Progress* find(std::size_t choice, std::size_t index) const;
  dialect::PartKind kind_for_caller(const dialect::Part& part, const Progress& progress,
                                    std::size_t choice) const;
  Progress& progress_of(const dialect::Reply& reply, std::size_t choice, std::size_t index);
  std::optional<std::string_view> unsent(const Progress& progress, std::size_t choice,
                                         std::string_view text) const;
  void emit(const dialect::Reply& reply, std::size_t choice, std::size_t index, std::string_view text,
            bool relayed);

  const inspect::Expectation& expectation_;
  CallerStream* stream_ = nullptr;
  bool carries_on_ = false;  // the next text joins the caller's last part, if that is text and still open
  bool leaves_out_reasoning_ = false;
  std::vector<std::vector<Progress>> progress_;  // by choice and part
};

}  // namespace backstop::gateway
