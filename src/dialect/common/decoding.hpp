#pragma once

#include <forward_list>
#include <optional>
#include <string>
#include <vector>

#include "backstop/dialect/dialect.hpp"

namespace backstop::dialect {

inline constexpr std::int64_t most_choices = 128;

// A number of tokens, bounded so that sums cannot overflow.
std::int64_t count_of(json::Value number);

// Which choice a provider means, or nothing if the index is absurd.
std::optional<std::size_t> choice_index(json::Value index, std::size_t otherwise);

// An error object that came inside a 200. `carrier` is the body or the frame.
Failure failure_inside(json::Value carrier, bool after_output);
Failure junk(std::string_view what);

// What a finish reason means that is not of the dialect's own. Hosts pass on their engine's word, or that of
// the provider behind them.
Finish finish_in_any_words(std::string_view reason);

// What the parts of a choice say about how it ends, whatever word the provider uses.
struct ChoiceTally {
  std::size_t parts = 0;
  bool has_calls = false;
  bool has_refusal = false;
  bool finished = false;
};

// The bookkeeping that every dialect's decoder shares.
class BasicDecoder : public Decoder {
 public:
  std::optional<Failure> read_body(json::Value body, std::vector<Event>& events) final;
  std::optional<Failure> read_frame(const Frame& frame, json::Value data, std::vector<Event>& events) final;

 protected:
  // Each is given an object that is no error.
  virtual std::optional<Failure> decode_body(json::Value body) = 0;
  virtual std::optional<Failure> decode_frame(std::string_view name, json::Value data) = 0;
  virtual std::optional<Failure> decode_done() { return std::nullopt; }  // [DONE]

  Event& emit(Event::Kind kind);
  void emit_start(std::string_view id, std::string_view model);  // only the first time
  // The text is that of `source`, if it is a string.
  Event& emit_delta(std::size_t part, PartKind kind, json::Value source = {}, std::size_t choice = 0);
  Event& emit_part_end(std::size_t part, PartKind kind, std::size_t choice = 0);
  Event& emit_finish(ChoiceTally& tally, Finish finish, json::Value reason, std::size_t choice = 0);
  // It follows the deltas that it counts. Some hosts send zeros, which are no report.
  Usage& emit_usage(const Usage& usage);
  void mark_irregular() { emit(Event::Kind::start).irregular = true; }  // an event that says nothing else
  Failure reported_failure(json::Value carrier) const { return failure_inside(carrier, has_output_); }

  // Each view lasts until the next read.
  std::string_view keep(std::string text) { return kept_.emplace_front(std::move(text)); }
  std::string_view one_line(json::Value value);

 private:
  std::vector<Event>* events_ = nullptr;
  std::forward_list<std::string> kept_;
  bool started_ = false;
  bool has_output_ = false;
};

}  // namespace backstop::dialect
