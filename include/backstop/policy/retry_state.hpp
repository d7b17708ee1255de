#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backstop/config/policy.hpp"
#include "backstop/policy/attempt_spec.hpp"

namespace backstop::policy {

// What sets one request's way along its chain apart.
struct RequestTraits {
  Time start;
  // Shortens `total` for all but a stream that is making progress.
  std::optional<Duration> patience;
  std::size_t first_target = 0;
  bool side_effects = false;
  bool single_call = false;  // nothing is tried again
  bool is_part = false;      // of a batch that has been split
};

// Which attempt follows a failed or a silent one, and where in the chain the request stands.
class RetryState {
 public:
  enum class Verdict {
    attempt,  // make next()
    split,    // halve the batch at the target of next()
    deliver,  // hand this attempt's answer over as it is
    give_up,  // hand over an imperfect answer that is still of use, if there was one; else an error
    fail,     // an error
  };

  // `policies`, one for each target of the chain, and `conditions` must outlive it.
  RetryState(std::span<const config::Policy> policies, RequestTraits traits, Conditions& conditions);

  AttemptSpec next() const;
  Deadlines deadlines(Time attempt_start) const;
  // Whether the target may be passed over for an open circuit. The last usable one is always tried.
  bool may_bypass() const;
  // Whether the next attempt should rather go to another target than wait at this one.
  bool has_fallback(Time now) const { return next_fresh(now, true).has_value(); }
  // Until when it may wait for a turn or for the retry budget. The first call starts the clock.
  Time wait_deadline(Time now);

  Verdict after_failure(const FailedAttempt& failed, Time now);
  // The target was not called.
  Verdict after_open_circuit(Time now);
  Verdict after_no_turn(Duration expected_wait, Time now);

  // The latest attempt is silent. These say what could run beside it, and move on to that.
  bool may_hedge() const { return may_repeat() && !traits_.single_call; }
  bool would_divert(Time now) const;
  Verdict hedge(Time now);
  Verdict hedge_here(Time now);  // for a request that may not be diverted yet
  // The attempt that was made from `spec` is the latest again.
  void return_to(const AttemptSpec& spec);

  // The caller has begun to get the output of the attempt that was made from `spec`.
  void commit_to(const AttemptSpec& spec);
  void want(Wanted wanted) { spec_.wanted = wanted; }

 private:
  enum class Visit { fresh, begun, bypassed, rate_limited };
  struct TargetState {
    Visit visit = Visit::fresh;
    int attempts = 0;
    int hangs = 0;  // timeouts and hedges
    int loops = 0;
    int rate_limits = 0;
    AttemptSpec deferred;  // while it is rate limited: what to send it again, and when
    Time ready_at;
  };

  const config::Policy& policy() const { return policies_[spec_.target]; }
  TargetState& target() { return targets_[spec_.target]; }
  const TargetState& target() const { return targets_[spec_.target]; }
  bool may_repeat() const { return !traits_.side_effects || policy().replay; }
  std::optional<std::size_t> next_fresh(Time now, bool must_be_up) const;
  bool has_later_target() const { return next_fresh({}, false).has_value(); }
  Time total_end(std::size_t index) const;
  Time share_before(Time end) const;
  Time share_end() const { return share_before(total_end(spec_.target)); }

  bool resend_for_free(const FailedAttempt& failed);
  bool should_split(FailureKind kind) const;
  config::Reaction default_reaction(const FailedAttempt& failed, Time now) const;
  AttemptSpec cure_for(const FailedAttempt& failed) const;
  bool retry(const FailedAttempt& failed, Time now);
  bool may_hedge_here(Time now) const;
  bool splits_instead_of_hedging() const;
  bool repeat_with_nonce(Time now);
  Verdict begin_hedge();

  Verdict defer(Duration wait, Time now);
  Verdict next_target(Time now);
  std::optional<std::size_t> first_to_be_ready(Time now);
  void begin_target(std::size_t index, Time now);

  std::span<const config::Policy> policies_;
  RequestTraits traits_;
  Conditions& conditions_;

  std::vector<TargetState> targets_;
  AttemptSpec spec_;
  Time target_start_;
  std::optional<Time> waiting_since_;
  bool first_visit_ = true;  // to the present target, which has not been called yet
  int free_resends_ = 0;
  std::optional<std::size_t> bypassed_;  // the last target passed over since a call was made
};

}  // namespace backstop::policy
