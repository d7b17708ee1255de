#pragma once

#include <optional>
#include <span>

#include "backstop/config/settings.hpp"
#include "backstop/core/failure.hpp"

namespace backstop::policy {

// A failed attempt, and what could be done about it.
struct Setback {
  FailureKind kind = FailureKind::unavailable;
  std::optional<Duration> retry_after;
  Duration took{};
  bool did_nothing = false;  // the provider provably did not act on the request
  bool has_reply = false;    // there is an answer that could be handed over as it is
  bool translated = false;
  bool limit_can_rise = false;
  bool has_correction = false;  // the provider refused something that Backstop added
  bool has_plainer_schema = false;
  bool has_other_key = false;
  bool circuit_open = false;
  bool fallback_is_up = false;  // some later target's circuit is not open
  bool within_budget = true;
};

// The attempt to make.
struct Step {
  std::size_t target = 0;
  Cure cure = Cure::none;
  Duration wait{};
  bool nonce = false;
  bool repair = false;
  bool raised = false;
  bool charged = false;  // to the retry budget
};

// When an attempt must end. A stream that is making progress heeds only the limits that someone chose.
struct Deadlines {
  Time silent;     // before any output
  Time streaming;  // while output is coming
  Time committed;  // once the caller has some of it, when no time needs saving for a fallback
};

// One request's way along its chain. It is told what happened and says what to do; it has no clock, no
// randomness and no I/O of its own.
class Course {
 public:
  enum class Verdict {
    attempt,  // make step()
    deliver,  // hand this attempt's answer over as it is
    give_up,  // hand over an imperfect answer that is still of use, if there was one; else an error
    fail,     // an error
  };

  // `targets`, one policy for each in the chain, must outlive the course. `patience` shortens `total`
  // for all but a stream that is making progress.
  Course(std::span<const config::Policy> targets, Time start, bool side_effects,
         std::optional<Duration> patience = {});

  const Step& step() const { return step_; }
  Deadlines deadlines(Time attempt_start) const;
  // Whether the target may be passed over for an open circuit. The last usable one is always tried.
  bool may_bypass() const { return fresh_target_ && has_later_target(); }

  // `jitter` lies in [0, 1).
  Verdict after(const Setback& setback, Time now, double jitter);
  // The attempt is silent: moves to one that can run beside it, if there is one.
  bool hedge(Time now, bool within_budget);

 private:
  const config::Policy& policy() const { return targets_[step_.target]; }
  bool has_later_target() const { return step_.target + 1 < end_; }
  bool may_repeat() const { return !side_effects_ || policy().replay; }
  Time total_end(std::size_t target) const;
  Time share_before(Time end) const;
  Time share_end() const { return share_before(total_end(step_.target)); }

  std::optional<Step> free_resend(const Setback& setback) const;
  config::Reaction default_reaction(const Setback& setback) const;
  Step cure_for(const Setback& setback, double jitter) const;
  bool can_afford(const Step& retry, const Setback& setback, Time now) const;
  Verdict next_target(Time now);

  std::span<const config::Policy> targets_;
  std::size_t end_;
  Time start_;
  bool side_effects_;
  Duration patience_;

  Step step_;
  Time target_start_;
  bool fresh_target_ = true;
  int used_ = 1;  // attempts on this target, the current one included
  int timeouts_ = 0;
  int free_resends_ = 0;
  std::optional<std::size_t> bypassed_;  // the last target passed over since a call was made
};

}  // namespace backstop::policy
