#include "gateway/attempt/assessment.hpp"

#include <algorithm>

#include "backstop/core/failure_table.hpp"
#include "backstop/core/text.hpp"

namespace backstop::gateway {

policy::FailedAttempt assess_failure(Attempt& attempt, Target& target, Turn& turn, bool ended_by_deadline,
                                     Time now) {
  const AttemptResult& result = attempt.result();
  const Failure& failure = *result.finding.failure;
  const bool turned_down =
      attempt.status() / 100 == 4 && attempt.status() != 408 &&
      (class_of(failure.kind) != FailureClass::schema || failure.kind == FailureKind::schema_rejected);
  const dialect::Reply* reply = attempt.reply();
  const bool context_full =
      reply != nullptr &&
      std::ranges::count(reply->choices, dialect::Finish::context_full, &dialect::Choice::finish) > 0;
  policy::FailedAttempt failed{
      .kind = failure.kind,
      .retry_after = failure.retry_after,
      .took = now - attempt.started(),
      .did_nothing = failure.never_sent || turned_down,
      .has_reply = result.has_reply,
      .usable = result.finding.usable,
      .in_calls = result.finding.in_calls,
      .unsound_stream = result.unsound_stream,
      .seam_refused = result.seam_refused,
      .limit_can_rise = !attempt.busy() && attempt.plan().limit_can_rise && !context_full};
  if (result.has_reply || result.seam_refused || attempt.busy()) return failed;

  target.on_failure(attempt.plan(), failure, result.remedy, failed, now);
  if (failed.has_correction) return failed;
  // A call that ran out of time while it was writing shows a limit that is too short, not a target that is
  // down.
  const bool was_writing = failure.kind == FailureKind::timeout &&
                           attempt.silence() != policy::Silence::before_output && ended_by_deadline;
  if (!was_writing) target.feed_circuit(failure, failed, now);

  if (failure.kind == FailureKind::rate_limited && !failed.has_other_key) {
    state::RateLimitSignal signal = result.rate_limit;
    signal.retry_after = failure.retry_after;
    signal.about_tokens = signal.about_tokens || contains(to_lower(failure.detail), "token");
    turn.on_rate_limited(signal, target.note_rate_limited() || !failure.about_key, now);
    failed.is_busy = target.is_busy(now);
  }
  return failed;
}

Outcome outcome_of(const Attempt& attempt, bool resumed) {
  const policy::AttemptSpec& spec = attempt.plan().spec;
  if (attempt.result().finding.failure) return Outcome::failed;
  if (resumed || spec.wanted == policy::Wanted::rest_of_text) return Outcome::resumed;
  if (spec.target > 0) return Outcome::fallback;
  if (spec.repair) return Outcome::repaired;
  if (spec.cure != Cure::none) return Outcome::retried;
  return attempt.result().finding.healed ? Outcome::healed : Outcome::first_try;
}

}  // namespace backstop::gateway
