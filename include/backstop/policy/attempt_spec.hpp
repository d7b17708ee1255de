#pragma once

#include <optional>

#include "backstop/core/failure.hpp"

// What the request machine says of an attempt, and what it is told of one.
namespace backstop::policy {

using AttemptId = std::size_t;  // counts from 0 within one machine

// What of an attempt's output the caller is to get.
enum class Wanted {
  everything,
  calls,         // the caller has an earlier attempt's text, whose calls were bad
  rest_of_text,  // the caller has the beginning, from a stream that broke
};

// The attempt to make.
struct AttemptSpec {
  std::size_t target = 0;  // in the chain
  Cure cure = Cure::none;
  Wanted wanted = Wanted::everything;
  Duration backoff{};
  bool nonce = false;
  bool repair = false;
  bool raised = false;         // the token limit
  bool unwatched = false;      // the provider's stream did not assemble to a sound reply
  bool budgeted = false;       // it counts against the retry budget
  bool awaits_budget = false;  // which has no room for it yet
  bool last_chance = false;    // no other attempt at this target is sure to follow
};

// A failed attempt, and what could be done about it.
struct FailedAttempt {
  FailureKind kind = FailureKind::unavailable;
  std::optional<Duration> retry_after;
  Duration took{};
  bool did_nothing = false;  // the provider provably did not act on the request
  bool has_reply = false;    // there is an answer that could be handed over as it is
  bool usable = false;       // which is better than an error
  bool in_calls = false;     // its text is fine, and a call is not
  bool unsound_stream = false;
  bool seam_refused = false;  // it was to resume a stream, and did not begin with that stream's last words
  bool limit_can_rise = false;
  bool has_correction = false;  // the provider refused something that Backstop added
  bool has_plainer_schema = false;
  bool has_other_key = false;
  bool circuit_open = false;
  bool is_busy = false;  // the target is paced, or has answered lately, so a rate limit is likely to pass
};

// What a silence in an attempt can mean.
enum class Silence {
  before_output,
  between_parts,  // the model may be thinking, or writing a call that comes whole
  within_text,    // more text is the one thing that can come
  after_finish,   // the answer is complete, and the stream has not ended
};

// When an attempt must end. A stream that is making progress heeds only the limits that someone chose.
struct Deadlines {
  Time silent;     // before any output
  Time streaming;  // while output is coming
  Time committed;  // once the caller has some of it, when no time needs saving for a fallback
};

enum class BudgetAnswer { granted, wait, refused };

// What a machine may ask of the world around it. The answers come from memory, at once.
class Conditions {
 public:
  virtual bool is_up(std::size_t target, Time now) = 0;  // its circuit is not open
  virtual BudgetAnswer spend_retry(std::size_t target, Time now) = 0;
  // How long such a silence lasts before it is far longer than usual; nothing if that cannot be told.
  virtual std::optional<Duration> hedge_delay(std::size_t target, Silence silence) = 0;
  // How long to leave the target alone with this request before turning elsewhere. It is mostly zero.
  virtual Duration patience_before_diverting(std::size_t target, Silence silence, Time now) = 0;
  virtual bool can_resume() = 0;  // the text that the caller has
  virtual bool can_split() = 0;   // the request, as a batch
  virtual double jitter() = 0;    // in [0, 1)

 protected:
  ~Conditions() = default;
};

}  // namespace backstop::policy
