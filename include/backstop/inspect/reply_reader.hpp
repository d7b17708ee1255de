#pragma once

#include <forward_list>
#include <map>
#include <span>

#include "backstop/dialect/dialect.hpp"
#include "backstop/inspect/frame_pattern.hpp"
#include "backstop/inspect/inspect.hpp"
#include "backstop/inspect/loop_watch.hpp"

namespace backstop::inspect {

// Hears each frame of a stream, after its events have been added to the reply.
class FrameSink {
 public:
  // `frame.data` is the text that the events' sources point into.
  virtual void on_frame(const Frame& frame, std::span<const dialect::Event> events,
                        dialect::Reply& reply) = 0;

 protected:
  ~FrameSink() = default;
};

// Turns the bytes of a provider's successful response, streamed or whole, into a Reply in standard form, and
// watches a stream for loops as it comes.
class ReplyReader {
 public:
  struct Options {
    dialect::Id dialect = dialect::Id::openai_chat;
    bool assemble = false;  // turn a stream into the body of a call without streaming
    std::size_t most_event_bytes = 0;
  };

  // `expectation` and `sink`, which may be null, must outlive the reader.
  ReplyReader(Options options, const Expectation& expectation, FrameSink* sink);

  void begin(std::string_view content_type);
  std::optional<Failure> feed(std::string_view bytes);
  std::optional<Failure> finish();  // the body has ended
  // The connection broke or went silent: true if the reply was complete all the same.
  bool finish_early();
  void expect_more();  // another response will continue this reply
  void discard();      // frees what was read

  std::size_t held_bytes() const;  // linear in the number of parts
  bool streaming() const { return frames_ != nullptr; }
  bool progressed() { return std::exchange(progressed_, false); }  // since last asked
  // A model may think for long before output, between blocks and inside a call, but not in mid-sentence.
  // Where it has tools, a silence after text may be a call that will come whole.
  bool expects_steady_output() const { return steady_; }
  // Whether `failure`, of this reply, may come from how the server streams, so that the same call without
  // streaming could be sound.
  bool stream_may_be_at_fault(const Failure& failure) const;

  dialect::Reply& reply() { return reply_; }
  // The reply as one body, and its events; empty for a stream that was not assembled.
  std::string_view body() const { return has_body_ ? document_.text() : std::string_view(); }
  std::span<const dialect::Event> body_events() const { return events_; }

 private:
  // The last piece of a call's arguments.
  struct ArgumentPiece {
    std::size_t size = 0;
    bool restated = false;  // it began with all the pieces before it
  };

  // The high surrogate that ended the last delta.
  struct HalfPair {
    std::string escape;
    std::size_t choice = 0;
    std::size_t part = 0;
  };

  std::optional<Failure> read_frames();
  std::optional<Failure> read_frame(Frame frame);
  std::optional<Failure> decode(Frame& frame);
  void assemble_matched_frames();
  std::optional<Failure> read_whole(std::string body);
  std::optional<Failure> end_stream();
  void mend_pair(dialect::Event& event);
  void apply_events();
  void notice_restatement(dialect::Event& event);
  void note_progress(const dialect::Event& event);
  void end_at_limit();
  std::optional<Failure> read_assembled();
  std::optional<Failure> read_rest();

  Options options_;
  const Expectation& expectation_;
  FrameSink* sink_;
  std::unique_ptr<dialect::Decoder> decoder_;
  std::unique_ptr<FrameReader> frames_;
  std::unique_ptr<dialect::Assembler> assembler_;

  FramePattern pattern_;
  std::string matched_text_;  // of frames that the assembler has not seen, as the inside of a JSON string

  std::string whole_;
  json::Document document_;
  bool has_body_ = false;
  std::vector<dialect::Event> events_;
  HalfPair half_pair_;
  std::forward_list<std::string> mended_;  // texts of `events_`
  dialect::Reply reply_;
  std::size_t earlier_parts_ = 0;  // from the responses that this one continues
  dialect::Usage earlier_usage_;

  std::map<std::pair<std::size_t, std::size_t>, ArgumentPiece> argument_pieces_;  // by choice and part
  LoopWatch loops_;
  bool has_replaced_text_ = false;  // which an assembler would have joined
  bool ended_at_limit_ = false;
  bool progressed_ = false;
  bool steady_ = false;
};

}  // namespace backstop::inspect
