#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backstop/policy/retry_state.hpp"

namespace backstop::policy {

// What the machine wants done.
struct Action {
  enum class Kind {
    ask_turn,  // at the attempt's target; the answer is on_turn(), on_open_circuit() or on_no_turn()
    start,
    cancel,  // the call, or the wait for a turn
    expire,  // its time is up: it must now succeed with what it has, or fail
    pause,   // reading from the provider
    resume,
    // The last action is one of these, and there is exactly one.
    deliver,
    fail,
    split,  // the batch, at the attempt's target
    abandon,
  };
  Kind kind;
  AttemptId attempt = 0;
};

// How an attempt may wait for its turn.
struct TurnRequest {
  Time deadline;
  bool may_bypass = false;  // the target, if its circuit is open
  bool paced = true;        // it heeds the rate that was learned, and not only the limits that were stated
};

// Why an attempt's time is up.
struct Expiry {
  Duration limit{};
  bool of_silence = false;  // else of the whole call
};

// One request, from its first attempt to its ending. It is told what happened and says what to do; it has no
// clock, no randomness and no I/O of its own. It alone decides whose output the caller gets.
//
// After each input, take its actions until there are none, and set a timer for next_wake(). An input may be
// given while an action is carried out. One about an attempt that has ended or was cancelled is ignored.
class RequestMachine {
 public:
  RequestMachine(std::span<const config::Policy> policies, RequestTraits traits, Conditions& conditions);

  void start(Time now);
  void on_timer(Time now);
  void on_hangup();

  void on_turn(AttemptId id, Time now);
  void on_open_circuit(AttemptId id, Time now);
  void on_no_turn(AttemptId id, Duration expected_wait, Time now);

  void on_streaming(AttemptId id, bool streaming);  // whether its reply comes, or is to come, as a stream
  void on_progress(AttemptId id, Silence next_silence, Time now);
  // It has output for the caller. True if that may go out, and from then on no other attempt's will.
  bool on_content(AttemptId id);
  void on_success(AttemptId id);
  void on_failure(AttemptId id, const FailedAttempt& failed, Time now);

  void on_congested();  // the caller is slow, which is not the provider's silence
  void on_drained(Time now);

  std::optional<Action> next_action();
  Time next_wake() const;

  const AttemptSpec& spec(AttemptId id) const { return attempts_[id].spec; }
  TurnRequest turn_request(Time now);  // for the attempt of the latest ask_turn
  Expiry expiry(AttemptId id, Time now) const;
  std::optional<AttemptId> committed() const { return committed_; }  // whose output the caller got last
  // Whether the reply of an attempt that has failed may still be needed.
  bool may_deliver(AttemptId id) const { return finished_ || id == committed_ || id == usable_; }

 private:
  enum class Phase { backing_off, awaiting_turn, running, expiring, ended };
  struct Attempt {
    AttemptSpec spec;
    Phase phase = Phase::backing_off;
    Time wake;  // the end of its backoff, or when to look at its silence again
    Time started;
    Time last_progress;
    Deadlines deadlines;
    Silence silence = Silence::before_output;
    bool streaming = false;
    bool paused = false;

    bool calling() const { return phase == Phase::running || phase == Phase::expiring; }
  };
  using Verdict = RetryState::Verdict;

  const config::Policy& policy(const Attempt& attempt) const { return policies_[attempt.spec.target]; }
  void act(Action::Kind kind, AttemptId id) { actions_.push_back({kind, id}); }
  void follow(Verdict verdict, AttemptId latest, Time now);
  std::optional<AttemptId> latest_running() const;
  void leave_backoff(AttemptId id, Time now);
  void after_committed_failure(AttemptId id, const FailedAttempt& failed, Time now);
  void conclude_if_idle();
  void finish(Action::Kind kind, AttemptId id);
  void cancel_all_but(std::optional<AttemptId> spared);
  void lead_with(AttemptId id);

  Time deadline(AttemptId id) const;
  std::optional<Duration> allowed_silence(const Attempt& attempt) const;
  Time expires_at(AttemptId id) const;

  void watch_silence(Attempt& attempt, Time now) const;
  void review_silence(AttemptId id, Time now);
  std::optional<Time> hedge_time(AttemptId id);
  bool must_stay(const Attempt& attempt, Time now);

  std::span<const config::Policy> policies_;
  Conditions& conditions_;
  RetryState retries_;
  std::vector<Attempt> attempts_;
  std::vector<Action> actions_;
  std::size_t actions_taken_ = 0;

  std::optional<AttemptId> leader_;     // whose failure leads to the next attempt; the others are waited for
  std::optional<AttemptId> committed_;  // whose output the caller has
  std::optional<AttemptId> usable_;     // the latest imperfect answer, for when nothing better comes
  std::optional<Verdict> ending_;       // once the calls that are still running have failed too
  std::optional<Time> divert_from_;     // how long the present target has the request to itself
  int hedges_ = 0;
  bool finished_ = false;
};

}  // namespace backstop::policy
