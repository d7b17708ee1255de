#pragma once

#include <memory>
#include <optional>
#include <string>

#include "backstop/dialect/dialect.hpp"

namespace backstop::gateway {

// The one stream that a caller gets, whichever attempts it comes from, and the record of what it holds.
// Events gather in its buffer; sending them is for whoever holds the connection.
class CallerStream {
 public:
  // `request` outlives the stream, and need not have been read yet.
  CallerStream(const dialect::CallerDialect& dialect, const dialect::RequestView& request)
      : dialect_(dialect), request_(request) {}

  dialect::StreamWriter& writer() {
    if (!writer_) writer_ = dialect_.make_stream_writer(request_);
    return *writer_;
  }
  std::string& buffer() { return buffer_; }

  // Whether all that has gone out is plain text or reasoning, which another attempt could carry on.
  bool can_resume() const;
  // What to add to that attempt's prompt. Nothing if only reasoning has gone out, so that it starts afresh.
  std::optional<dialect::Changes::Repair> resume_turns() const;

  // The rest is for the attempt that holds the stream.

  void begin(const dialect::Reply& reply, bool relayed);  // only the first call counts
  void relay(const Frame& frame) { writer().relay(frame, buffer_); }
  // Of a delta or the end of a part, which went out in a relayed frame.
  void record(const dialect::Event& event);
  // Once an event has been written, no more frames can be relayed.
  void write(const dialect::Event& event, dialect::Id origin);

  std::size_t part_count(std::size_t choice) const;
  const dialect::Part& part(std::size_t choice, std::size_t number) const {
    return sent_.choices[choice].parts[number];
  }
  std::string_view id() const { return sent_.id; }
  std::string text() const;  // of the first choice
  // Keeps only `tail` of a very long part, after which the stream cannot be resumed.
  void forget(std::size_t choice, std::size_t number, std::string_view tail);
  // Whether the last events repeat all the text, which therefore cannot be forgotten.
  bool restates_text() const { return request_.dialect == dialect::Id::openai_responses; }

  // What the provider had said of the text that has gone out, in frames that are still waiting.
  enum class TextState { open, ended, call_follows };
  void note(TextState state) { text_state_ = state; }
  TextState text_state() const { return text_state_; }

 private:
  const dialect::CallerDialect& dialect_;
  const dialect::RequestView& request_;
  std::unique_ptr<dialect::StreamWriter> writer_;
  std::string buffer_;
  dialect::Reply sent_;  // its parts, numbered as the caller got them
  bool begun_ = false;
  bool relaying_ = false;
  bool forgot_text_ = false;
  TextState text_state_ = TextState::open;
};

// Whom an attempt must ask before it writes anything for the caller.
class StreamGate {
 public:
  // Null if the caller gets another attempt's output. After a grant, the stream is this attempt's until it
  // ends or is cancelled.
  virtual CallerStream* claim_stream() = 0;

 protected:
  ~StreamGate() = default;
};

}  // namespace backstop::gateway
