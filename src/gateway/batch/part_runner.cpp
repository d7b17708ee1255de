#include "gateway/batch/part_runner.hpp"

#include "backstop/core/failure_table.hpp"

namespace backstop::gateway {

PartRunner::PartRunner(Shared shared, PartOrder order)
    : shared_(std::move(shared)),
      order_(order),
      lease_(shared_.request.lease.sibling()),
      payload_(shared_.request, &shared_.whole) {}

void PartRunner::start(Time deadline) {
  // A part is no larger than the whole, which is all that is known before it is written.
  if (const auto full = lease_.resize(shared_.whole.text().size())) {
    on_overload(*full);
    return;
  }
  work_.emplace(shared_.loop, weak_from_this());
  work_->run(
      shared_.whole.text().size(),
      [this] {
        rejection_ = payload_.parse(shared_.batch.write_part(order_.items));
        if (!rejection_) rejection_ = payload_.compile_schemas();
      },
      [this, deadline] { run_attempts(deadline); });
}

void PartRunner::run_attempts(Time deadline) {
  const Time now = Clock::now();
  const observe::BatchPart part{.first_item = order_.items.first, .item_count = order_.items.count};
  if (rejection_) {
    const Recorder::Entry entry = shared_.recorder.open(order_.first_target, Cure::split, {}, part, now);
    shared_.recorder.skip(entry, "the request for this part could not be made");
    failures_.push_back({.entry = entry,
                         .target = order_.first_target,
                         .failure = {.kind = FailureKind::skipped, .detail = rejection_->message}});
    shared_.listener.on_part_failure(*this, failures_.back());
    return;
  }
  if (const auto full = lease_.resize(payload_.text().size() + payload_.memory_beyond_text())) {
    on_overload(*full);
    return;
  }
  runner_.emplace(AttemptRunner::Parts{.loop = shared_.loop,
                                       .owner = weak_from_this(),
                                       .request = shared_.request,
                                       .payload = payload_,
                                       .recorder = shared_.recorder,
                                       .listener = *this,
                                       .part = part},
                  policy::RequestTraits{.start = now,
                                        .patience = deadline - now,
                                        .first_target = order_.first_target,
                                        .side_effects = payload_.view.side_effects,
                                        .is_part = true});
  runner_->start();
}

void PartRunner::abandon() {
  if (work_) work_->cancel();
  if (runner_) runner_->abandon();
}

// `learned` is the whole batch's, and takes minutes where there is no history.
std::optional<Duration> PartRunner::hedge_delay(std::size_t target, std::optional<Duration> learned) {
  const auto limit = shared_.listener.usual_silence_limit(order_, target);
  if (!limit || !learned) return learned;
  return std::min(*limit, *learned);
}

void PartRunner::on_answer(const Answer& answer) {
  Attempt& attempt = answer.attempt;
  const Recorder::Entry entry = answer.entry;
  failures_.assign(runner_->failures().begin(), runner_->failures().end());
  shared_.recorder.record().attempts[entry].delivered = false;  // until the whole is
  // A refusal or an imperfect answer may do for a request, but not among the results of others.
  if (attempt.result().finding.failure) {
    halve_or_fail(failure_of(attempt, entry, shared_.request));
    return;
  }
  const dialect::Reply& reply = *attempt.reply();
  work_->run(
      reply.output_bytes,
      [this, &attempt, &reply] {
        dialect::Reply amended = reply;
        inspect::amend(amended, attempt.result().finding.amendments);
        answer_ = shared_.batch.read_answer(amended, order_.items);
      },
      [this, &attempt, &reply, entry] {
        const std::size_t target = attempt.plan().spec.target;
        if (!answer_) {
          observe::AttemptRecord& record = shared_.recorder.record().attempts[entry];
          record.failure = FailureKind::schema_violation;
          record.note = answer_.error().message;
          failures_.push_back({.entry = entry,
                               .target = target,
                               .failure = {.kind = *record.failure, .detail = record.note}});
          halve_or_fail(failures_.back());
          return;
        }
        const SilenceTimes& silences = attempt.silence_times();
        PartAnswer kept{
            .answer = std::move(*answer_),
            .reply = shared_.batch.reply_with(reply, {}),
            .entry = entry,
            .target = target,
            .longest_silence = std::max(silences.before_output, silences.longest_gap).value_or(Duration()),
            .provider_headers = std::string(attempt.provider_headers()),
            .lease = lease_.sibling()};
        kept.reply.usage = reply.usage;
        // The merged answer and the caller's reply will hold its text again.
        if (const auto full = kept.lease.grow(kept.answer.memory() + 3 * kept.answer.text().size())) {
          on_overload(*full);
          return;
        }
        shared_.listener.on_part_answer(*this, std::move(kept));
      });
}

void PartRunner::halve_or_fail(const AttemptFailure& failure) {
  if (row_of(failure.failure.kind).blame == Blame::model && can_split()) {
    shared_.listener.on_part_split(*this, failure.target);
  } else {
    shared_.listener.on_part_failure(*this, failure);
  }
}

void PartRunner::on_failure(const AttemptFailure& decisive, std::span<const AttemptFailure> failures) {
  failures_.assign(failures.begin(), failures.end());
  shared_.listener.on_part_failure(*this, decisive);
}

void PartRunner::on_split(std::size_t target) {
  failures_.assign(runner_->failures().begin(), runner_->failures().end());
  shared_.listener.on_part_split(*this, target);
}

}  // namespace backstop::gateway
