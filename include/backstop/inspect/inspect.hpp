#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "backstop/core/failure.hpp"
#include "backstop/dialect/reply.hpp"
#include "backstop/dialect/request.hpp"
#include "backstop/dialect/restoration.hpp"
#include "backstop/inspect/loop_detector.hpp"
#include "backstop/schema/schema.hpp"

namespace backstop::inspect {

// A schema as the caller wrote it and as the provider got it. Both are null where there is none.
struct SchemaPair {
  const schema::Schema* original = nullptr;
  const schema::Cleaned* sent = nullptr;
};

// When a stream that repeats itself is cut off.
enum class LoopCut {
  early,        // as soon as it looks like a loop, since the attempt can be retried
  if_hopeless,  // only if it cannot end well, since this is the target's last attempt
  live,         // if hopeless, or after 64,000 characters of repetition, since the caller is reading it
};

// What one attempt's reply is held to.
struct Expectation {
  const dialect::RequestView* request = nullptr;
  SchemaPair response;
  std::vector<SchemaPair> tools;  // one for each of the request's
  bool validate = true;
  bool detect_loops = true;
  bool callers_limit = false;    // the token limit in force is the caller's own
  bool needs_call = false;       // only its calls will be forwarded
  bool drop_signatures = false;  // they are bound to a prompt that the caller never wrote
  bool translated = false;       // the caller speaks another dialect, and cannot resume a paused answer
  std::string nonce;
  LoopCut loop_cut = LoopCut::early;
  // Output tokens at which a stream gets the loop test of a reply at its limit. If it is no loop, it runs on.
  std::optional<std::int64_t> checkpoint;
  // Output tokens at which Backstop itself ends a stream, because the provider was sent no limit.
  std::optional<std::int64_t> enforced_limit;
  const dialect::Restoration* restoration = nullptr;  // where the target was sent other names or stops

  LoopHints hints_for(const dialect::Part& part) const;
  // Which of the request's tools has this name: the caller's, or the one that the target was sent.
  std::optional<std::size_t> tool_sent_as(std::string_view name) const;
  bool may_call() const;  // a tool is on offer, and not forbidden
};

// A part as the caller should get it.
struct Amendment {
  std::size_t choice = 0;
  std::size_t part = 0;
  std::string text;
  bool drops_signature = false;
};

struct Finding {
  std::optional<Failure> failure;
  std::string note;       // the failure without any of the model's text, for the log
  bool usable = false;    // in spite of the failure, if nothing better comes
  bool in_calls = false;  // the text is fine, and a call is not
  std::vector<schema::Violation> violations;
  std::vector<Amendment> amendments;
  bool healed = false;
};

// Whether a model writes it token by token, so that it can loop.
inline bool is_generated(dialect::PartKind kind) {
  return kind != dialect::PartKind::media && kind != dialect::PartKind::opaque;
}

// Judges a reply that has ended.
Finding inspect(const dialect::Reply& reply, const Expectation& expectation);

void amend(dialect::Reply& reply, const std::vector<Amendment>& amendments);

// Takes out the nonce, which ends in a line break, also where it is echoed without that or as JSON text.
void remove_nonce(std::string& text, std::string_view nonce);

}  // namespace backstop::inspect
