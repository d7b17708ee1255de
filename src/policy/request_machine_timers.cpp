// What the request machine does as time passes: backoffs end, silent calls are hedged, and calls expire.
#include <algorithm>

#include "backstop/policy/request_machine.hpp"

namespace backstop::policy {
namespace {

using namespace std::chrono_literals;

// No learned threshold is shorter, so a quick call never needs one looked up.
constexpr Duration shortest_automatic_delay = 2s;
constexpr Duration shortest_review_interval = 250ms;

}  // namespace

Time RequestMachine::next_wake() const {
  Time wake = Time::max();
  for (AttemptId id = 0; id < attempts_.size(); ++id) {
    const Attempt& attempt = attempts_[id];
    if (attempt.phase == Phase::running) wake = std::min(wake, expires_at(id));
    const bool reviewed = attempt.phase == Phase::running && id == leader_ && !attempt.paused;
    if (reviewed || attempt.phase == Phase::backing_off) wake = std::min(wake, attempt.wake);
  }
  return wake;
}

void RequestMachine::on_timer(Time now) {
  for (AttemptId id = 0; id < attempts_.size(); ++id) {
    if (attempts_[id].phase != Phase::running || now < expires_at(id)) continue;
    attempts_[id].phase = Phase::expiring;
    actions_.push_back({Action::Kind::expire, id});
  }
  if (!leader_ || now < attempts_[*leader_].wake) return;
  const Attempt& leader = attempts_[*leader_];
  if (leader.phase == Phase::backing_off) {
    leave_backoff(*leader_, now);
  } else if (leader.phase == Phase::running && !leader.paused) {
    review_silence(*leader_, now);
  }
}

Time RequestMachine::deadline(AttemptId id) const {
  const Attempt& attempt = attempts_[id];
  if (id == committed_) return attempt.deadlines.committed;
  return attempt.silence == Silence::before_output ? attempt.deadlines.silent : attempt.deadlines.streaming;
}

std::optional<Duration> RequestMachine::allowed_silence(const Attempt& attempt) const {
  if (!attempt.streaming || attempt.paused) return std::nullopt;
  const config::Timeouts& timeouts = policy(attempt).timeouts;
  const bool may_be_thinking =
      attempt.silence == Silence::before_output || attempt.silence == Silence::between_parts;
  return may_be_thinking ? timeouts.first_token : timeouts.idle;
}

Time RequestMachine::expires_at(AttemptId id) const {
  const auto silence = allowed_silence(attempts_[id]);
  return silence ? std::min(deadline(id), attempts_[id].last_progress + *silence) : deadline(id);
}

Expiry RequestMachine::expiry(AttemptId id, Time now) const {
  const Attempt& attempt = attempts_[id];
  if (now >= deadline(id)) return {.limit = deadline(id) - attempt.started};
  return {.limit = allowed_silence(attempt).value_or(Duration()), .of_silence = true};
}

// A silence begins.
void RequestMachine::watch_silence(Attempt& attempt, Time now) const {
  const config::Policy& own = policy(attempt);
  attempt.last_progress = now;
  attempt.wake = Time::max();
  if (!retries_.may_hedge() || attempt.silence == Silence::after_finish) return;
  if (own.auto_hedge) {
    attempt.wake = now + shortest_automatic_delay;
  } else if (own.hedge_after && attempt.silence == Silence::before_output) {
    attempt.wake = now + *own.hedge_after;
  }
}

void RequestMachine::review_silence(AttemptId id, Time now) {
  Attempt& attempt = attempts_[id];
  const bool automatic = policy(attempt).auto_hedge;
  const auto due = hedge_time(id);
  // The threshold moves as other calls end, and the retry budget may get room.
  attempt.wake = Time::max();
  if (automatic) attempt.wake = now + std::max(shortest_review_interval, (now - attempt.last_progress) / 8);
  if (!due) return;
  if (now < *due) {
    attempt.wake = std::min(attempt.wake, *due);
    return;
  }
  if (id == committed_) retries_.want(Wanted::rest_of_text);
  const bool stays = automatic && must_stay(attempt, now);
  if (stays) attempt.wake = std::min(attempt.wake, divert_from_.value_or(now));
  const Verdict verdict = stays ? retries_.hedge_here(now) : retries_.hedge(now);
  if (verdict == Verdict::give_up) return;
  ++hedges_;
  follow(verdict, id, now);
}

// Nothing if no hedge is to be made as things stand.
std::optional<Time> RequestMachine::hedge_time(AttemptId id) {
  const Attempt& attempt = attempts_[id];
  const config::Policy& own = policy(attempt);
  if (!own.auto_hedge) {
    const bool alone = std::ranges::count_if(attempts_, &Attempt::calling) == 1;
    return alone ? std::optional(attempt.last_progress) : std::nullopt;
  }
  // Outside of text, the silence of a live stream may be a call, which a resumed stream could lose.
  if (id == committed_ &&
      (attempt.silence != Silence::within_text || !own.resume || !conditions_.can_resume()))
    return std::nullopt;
  const auto delay = conditions_.hedge_delay(attempt.spec.target, attempt.silence);
  if (!delay) return std::nullopt;

  Time last_sign_of_life = attempt.last_progress;
  for (const Attempt& other : attempts_) {
    if (other.calling()) last_sign_of_life = std::max(last_sign_of_life, other.last_progress);
  }
  // The more calls are silent together, the likelier it is that the answer is slow.
  return last_sign_of_life + *delay * (1 << std::clamp(hedges_ - 1, 0, 4));
}

// Whether the request is kept at its target for now, to find out if that is slow or has hung.
bool RequestMachine::must_stay(const Attempt& attempt, Time now) {
  if (attempt.silence == Silence::within_text || !retries_.would_divert(now)) return false;
  if (!divert_from_) {
    const std::size_t target = attempt.spec.target;
    Time silent_since = attempt.last_progress;
    for (const Attempt& other : attempts_) {
      if (other.calling() && other.spec.target == target)
        silent_since = std::min(silent_since, other.last_progress);
    }
    divert_from_ = silent_since + conditions_.patience_before_diverting(target, attempt.silence, now);
  }
  return now < *divert_from_;
}

}  // namespace backstop::policy
