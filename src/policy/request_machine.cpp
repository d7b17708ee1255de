#include "backstop/policy/request_machine.hpp"

#include <algorithm>

#include "backstop/core/failure_table.hpp"

namespace backstop::policy {
namespace {

using namespace std::chrono_literals;
using Kind = Action::Kind;

// A turn that is this near is better than another model.
constexpr Duration wait_rather_than_fall_back = 250ms;
constexpr Duration budget_poll = 200ms;

}  // namespace

RequestMachine::RequestMachine(std::span<const config::Policy> policies, RequestTraits traits,
                               Conditions& conditions)
    : policies_(policies), conditions_(conditions), retries_(policies, traits, conditions) {}

void RequestMachine::start(Time now) { follow(Verdict::attempt, 0, now); }

std::optional<Action> RequestMachine::next_action() {
  while (actions_taken_ < actions_.size()) {
    const Action action = actions_[actions_taken_++];
    const bool overtaken = action.kind == Kind::expire && attempts_[action.attempt].phase != Phase::expiring;
    if (!overtaken) return action;
  }
  actions_.clear();
  actions_taken_ = 0;
  return std::nullopt;
}

void RequestMachine::follow(Verdict verdict, AttemptId latest, Time now) {
  if (verdict == Verdict::deliver) {
    finish(Kind::deliver, latest);
  } else if (verdict == Verdict::split) {
    finish(Kind::split, latest);
  } else if (verdict == Verdict::attempt) {
    const AttemptSpec spec = retries_.next();
    if (!attempts_.empty() && attempts_.back().spec.target != spec.target) divert_from_.reset();
    leader_ = attempts_.size();
    attempts_.push_back({.spec = spec, .wake = now + spec.backoff});
    if (spec.backoff <= Duration()) leave_backoff(*leader_, now);
  } else if (const auto running = latest_running(); running && verdict == Verdict::give_up) {
    // The hedges have come to nothing, and the call beside which they ran keeps its own cures.
    leader_ = running;
    retries_.return_to(attempts_[*running].spec);
  } else {
    leader_.reset();
    ending_ = verdict;
    conclude_if_idle();
  }
}

std::optional<AttemptId> RequestMachine::latest_running() const {
  for (AttemptId id = attempts_.size(); id-- > 0;) {
    if (attempts_[id].calling()) return id;
  }
  return std::nullopt;
}

void RequestMachine::leave_backoff(AttemptId id, Time now) {
  Attempt& attempt = attempts_[id];
  const BudgetAnswer answer =
      attempt.spec.awaits_budget ? conditions_.spend_retry(attempt.spec.target, now) : BudgetAnswer::granted;
  if (answer == BudgetAnswer::granted) {
    attempt.phase = Phase::awaiting_turn;
    act(Kind::ask_turn, id);
    return;
  }
  attempt.wake = now + std::chrono::duration_cast<Duration>(budget_poll * (0.5 + conditions_.jitter()));
  if (answer == BudgetAnswer::wait && attempt.wake < retries_.wait_deadline(now)) return;
  attempt.phase = Phase::ended;
  follow(retries_.after_failure({.kind = FailureKind::skipped}, now), id, now);
}

TurnRequest RequestMachine::turn_request(Time now) {
  const config::Policy& own = policy(attempts_.back());
  Time deadline = now;
  if (own.queue) {
    deadline = retries_.has_fallback(now) ? now + std::min(wait_rather_than_fall_back, *own.queue)
                                          : retries_.wait_deadline(now);
  }
  return {.deadline = deadline, .may_bypass = retries_.may_bypass(), .paced = own.queue.has_value()};
}

void RequestMachine::on_turn(AttemptId id, Time now) {
  Attempt& attempt = attempts_[id];
  if (attempt.phase != Phase::awaiting_turn) return;
  attempt.phase = Phase::running;
  attempt.started = now;
  attempt.deadlines = retries_.deadlines(now);
  watch_silence(attempt, now);
  act(Kind::start, id);
}

void RequestMachine::on_open_circuit(AttemptId id, Time now) {
  if (attempts_[id].phase != Phase::awaiting_turn) return;
  attempts_[id].phase = Phase::ended;
  follow(retries_.after_open_circuit(now), id, now);
}

void RequestMachine::on_no_turn(AttemptId id, Duration expected_wait, Time now) {
  if (attempts_[id].phase != Phase::awaiting_turn) return;
  attempts_[id].phase = Phase::ended;
  follow(retries_.after_no_turn(expected_wait, now), id, now);
}

void RequestMachine::on_streaming(AttemptId id, bool streaming) { attempts_[id].streaming = streaming; }

void RequestMachine::on_progress(AttemptId id, Silence next_silence, Time now) {
  Attempt& attempt = attempts_[id];
  if (!attempt.calling()) return;
  attempt.silence = next_silence;
  // What it had when its time was up asked for a further call, which needs a deadline too.
  if (next_silence != Silence::after_finish) attempt.phase = Phase::running;
  watch_silence(attempt, now);
  // It was only slow, and what was to resume it would now repeat its words.
  if (id == committed_ && id != leader_) lead_with(id);
}

bool RequestMachine::on_content(AttemptId id) {
  const Attempt& attempt = attempts_[id];
  if (!attempt.calling()) return false;
  if (id == committed_) return true;
  if (committed_ && attempt.spec.wanted != Wanted::rest_of_text) return false;
  committed_ = id;
  usable_.reset();
  lead_with(id);
  return true;
}

void RequestMachine::lead_with(AttemptId id) {
  cancel_all_but(id);
  leader_ = id;
  ending_.reset();
  retries_.commit_to(attempts_[id].spec);
}

void RequestMachine::on_success(AttemptId id) {
  if (!attempts_[id].calling()) return;
  attempts_[id].phase = Phase::ended;
  finish(Kind::deliver, id);
}

void RequestMachine::on_failure(AttemptId id, const FailedAttempt& failed, Time now) {
  if (!attempts_[id].calling()) return;
  attempts_[id].phase = Phase::ended;
  // What was to resume a stream is of no use until its seam has passed.
  const bool fits = id == committed_ || attempts_[id].spec.wanted != Wanted::rest_of_text;
  if (failed.usable && fits) usable_ = id;

  if (id == committed_) {
    after_committed_failure(id, failed, now);
  } else if (id != leader_) {
    conclude_if_idle();
  } else if (failed.seam_refused || (!fits && failed.has_reply)) {
    follow(Verdict::fail, id, now);
  } else {
    follow(retries_.after_failure(failed, now), id, now);
  }
}

// The caller has some of this attempt's text, so what follows must fit that.
void RequestMachine::after_committed_failure(AttemptId id, const FailedAttempt& failed, Time now) {
  const config::Policy& own = policy(attempts_[id]);
  const bool resumable = row_of(failed.kind).has(FailureRow::resumable) && !failed.has_reply;
  if (resumable && own.resume && conditions_.can_resume()) {
    if (id != leader_) {
      conclude_if_idle();  // it is being resumed already
      return;
    }
    retries_.want(Wanted::rest_of_text);
  } else if (failed.in_calls) {
    lead_with(id);
    retries_.want(Wanted::calls);
  } else {
    const auto chosen = own.on_failure.at(static_cast<std::size_t>(failed.kind));
    const bool as_it_is = chosen == config::Reaction::deliver
                              ? failed.has_reply
                              : failed.usable && chosen != config::Reaction::fail;
    finish(as_it_is ? Kind::deliver : Kind::fail, id);
    return;
  }
  follow(retries_.after_failure(failed, now), id, now);
}

void RequestMachine::conclude_if_idle() {
  if (!ending_ || std::ranges::any_of(attempts_, &Attempt::calling)) return;
  if (ending_ == Verdict::give_up && usable_) {
    finish(Kind::deliver, *usable_);
  } else {
    finish(Kind::fail, attempts_.size() - 1);
  }
}

void RequestMachine::on_hangup() {
  if (!finished_) finish(Kind::abandon, 0);
}

void RequestMachine::finish(Action::Kind kind, AttemptId id) {
  cancel_all_but(std::nullopt);
  finished_ = true;
  leader_.reset();
  act(kind, id);
}

void RequestMachine::cancel_all_but(std::optional<AttemptId> spared) {
  for (AttemptId id = 0; id < attempts_.size(); ++id) {
    Attempt& attempt = attempts_[id];
    if (id == spared || attempt.phase == Phase::ended) continue;
    if (attempt.phase != Phase::backing_off) act(Kind::cancel, id);
    attempt.phase = Phase::ended;
  }
}

void RequestMachine::on_congested() {
  if (!committed_ || !attempts_[*committed_].calling()) return;
  if (!std::exchange(attempts_[*committed_].paused, true)) act(Kind::pause, *committed_);
}

void RequestMachine::on_drained(Time now) {
  if (!committed_ || !attempts_[*committed_].calling()) return;
  Attempt& attempt = attempts_[*committed_];
  if (!std::exchange(attempt.paused, false)) return;
  watch_silence(attempt, now);
  act(Kind::resume, *committed_);
}

}  // namespace backstop::policy
