#include "gateway/attempt/attempt_runner.hpp"

#include <algorithm>

#include "backstop/core/failure_table.hpp"
#include "backstop/core/random.hpp"
#include "backstop/inspect/repair.hpp"
#include "gateway/attempt/assessment.hpp"
#include "gateway/request/allowance.hpp"

namespace backstop::gateway {

using policy::AttemptId;

AttemptRunner::AttemptRunner(Parts parts, const policy::RequestTraits& traits)
    : parts_(std::move(parts)),
      machine_(parts_.request.policies, traits, *this),
      timer_(parts_.loop),
      targets_(parts_.request.chain.targets.size()) {}

void AttemptRunner::start() {
  timer_.on_expiry(parts_.owner, [this] {
    machine_.on_timer(Clock::now());
    run_actions();
  });
  machine_.start(Clock::now());
  run_actions();
}

void AttemptRunner::abandon() {
  abandoned_ = true;
  machine_.on_hangup();
  timer_.never_expire();
  for (AttemptId id = 0; id < slots_.size(); ++id) cancel(id);
}

void AttemptRunner::on_congested() {
  machine_.on_congested();
  run_actions();
}

void AttemptRunner::on_drained() {
  machine_.on_drained(Clock::now());
  run_actions();
}

// An action can lead to further inputs, whose actions wait for this loop.
void AttemptRunner::run_actions() {
  if (std::exchange(running_actions_, true)) return;
  while (!abandoned_) {
    const auto action = machine_.next_action();
    if (!action) break;
    carry_out(*action);
  }
  running_actions_ = false;
  timer_.expire_at(machine_.next_wake());
}

void AttemptRunner::carry_out(const policy::Action& action) {
  using Kind = policy::Action::Kind;
  const AttemptId id = action.attempt;
  switch (action.kind) {
    case Kind::ask_turn:
      ask_turn(id);
      break;
    case Kind::start:
      start_attempt(id);
      break;
    case Kind::cancel:
      cancel(id);
      break;
    case Kind::expire:
      slots_[id].attempt->expire(machine_.expiry(id, Clock::now()));
      break;
    case Kind::pause:
      slots_[id].attempt->pause();
      break;
    case Kind::resume:
      slots_[id].attempt->resume();
      break;
    case Kind::deliver:
      record_diversions(machine_.spec(id).target);
      parts_.recorder.record().attempts[slots_[id].entry].delivered = true;
      parts_.listener.on_answer(answer_of(id));
      break;
    case Kind::fail:
      report_failure_of_all();
      break;
    case Kind::split:
      record_diversions(std::nullopt);
      parts_.listener.on_split(machine_.spec(id).target);
      break;
    case Kind::abandon:
      break;
  }
}

Target& AttemptRunner::target_at(std::size_t index) {
  if (!targets_[index])
    targets_[index] = std::make_unique<Target>(parts_.request, parts_.payload, index, Clock::now());
  return *targets_[index];
}

void AttemptRunner::ask_turn(AttemptId id) {
  const Time now = Clock::now();
  const policy::AttemptSpec& spec = machine_.spec(id);
  const policy::TurnRequest terms = machine_.turn_request(now);
  Target& target = target_at(spec.target);
  slots_.resize(id + 1);
  if (!target.admit(terms.may_bypass, now)) {
    skip(id, {.kind = FailureKind::skipped, .detail = "its circuit is open after repeated failures"}, now);
    machine_.on_open_circuit(id, now);
    return;
  }
  if (!parts_.listener.spend_call(spec.target)) {
    skip(id, {.kind = FailureKind::skipped, .detail = "the batch has used up its `calls`"}, now);
    machine_.on_no_turn(id, std::chrono::years(1), now);
    return;
  }
  if (Allowance* allowance = parts_.request.allowance;
      allowance && !allowance->cover_call(parts_.recorder.record())) {
    skip(id, {.kind = FailureKind::skipped, .detail = "the budget has no room for another call"}, now);
    machine_.on_no_turn(id, std::chrono::years(1), now);
    return;
  }
  slots_[id].turn = std::make_unique<Turn>(parts_.loop, target);
  // A batch on one route must not hold up another route, even where no key tells their callers apart.
  const std::size_t client =
      parts_.request.caller_hash() + std::hash<std::string_view>()(parts_.request.chain.route);
  const Turn::Ask ask{.terms = terms, .client = client, .is_retry = id > 0};
  slots_[id].turn->ask(ask, parts_.owner, [this, id](std::optional<Duration> refused) {
    const Time then = Clock::now();
    if (refused) {
      skip(id,
           {.kind = FailureKind::rate_limited,
            .detail = "it is rate limited, and this request's turn would not have come in time",
            .retry_after = refused},
           then);
      machine_.on_no_turn(id, *refused, then);
    } else {
      machine_.on_turn(id, then);
    }
    run_actions();
  });
}

void AttemptRunner::skip(AttemptId id, Failure failure, Time now) {
  const std::size_t target = machine_.spec(id).target;
  const Duration waited = slots_[id].turn ? slots_[id].turn->waited() : Duration();
  const Recorder::Entry entry = parts_.recorder.open(target, Cure::none, waited, parts_.part, now);
  parts_.recorder.skip(entry, failure.detail);
  failures_.push_back({.entry = entry, .target = target, .failure = std::move(failure)});
}

void AttemptRunner::start_attempt(AttemptId id) {
  const Time now = Clock::now();
  const policy::AttemptSpec& spec = machine_.spec(id);
  Target& target = target_at(spec.target);
  const CallerStream* resumes =
      spec.wanted == policy::Wanted::rest_of_text ? parts_.listener.stream() : nullptr;
  std::optional<dialect::Changes::Repair> turns;
  if (resumes != nullptr) {
    turns = resumes->resume_turns();
  } else if (spec.repair) {
    turns = repair_;
  }
  Plan plan = target.plan(spec, std::move(turns), now);
  if (resumes != nullptr) plan.tokens_sent_on = cost::estimate_tokens(resumes->text().size());

  Slot& slot = slots_[id];
  slot.entry = parts_.recorder.open(spec.target, plan.spec.cure, slot.turn->waited(), parts_.part, now);
  const std::shared_ptr<void> owner = parts_.owner.lock();
  Attempt::Parts parts{.id = id,
                       .loop = parts_.loop,
                       .owner = owner,
                       .request = parts_.request,
                       .payload = parts_.payload,
                       .target = target,
                       .listener = *this,
                       .traceparent = parts_.recorder.traceparent_for(slot.entry)};
  if (parts_.request.passes_through()) {
    slot.attempt = make_pass_through_attempt(std::move(parts), std::move(plan));
  } else if (parts_.request.generates()) {
    slot.attempt = make_generation_attempt(std::move(parts), std::move(plan), resumes);
  } else {
    slot.attempt = make_auxiliary_attempt(std::move(parts), std::move(plan));
  }
  slot.open = true;
  slot.attempt->start();
}

void AttemptRunner::cancel(AttemptId id) {
  if (id >= slots_.size()) return;
  Slot& slot = slots_[id];
  if (!slot.open) {
    if (slot.turn) slot.turn->release(0);
    return;
  }
  const Time now = Clock::now();
  Attempt& attempt = *slot.attempt;
  attempt.cancel();
  close(slot, now);
  diverted_.push_back({machine_.spec(id).target, attempt.silence(), now - attempt.last_progress()});
  if (id != machine_.committed()) attempt.discard_reply();
}

void AttemptRunner::close(Slot& slot, Time now) {
  slot.open = false;
  parts_.recorder.close(slot.entry, *slot.attempt, now);
  const dialect::Reply* reply = slot.attempt->reply();
  const bool counted = reply != nullptr && reply->usage.output_reported;
  slot.turn->release(counted ? std::optional(reply->usage.input + reply->usage.output) : std::nullopt);
}

void AttemptRunner::on_streaming(const Attempt& attempt, bool streaming) {
  machine_.on_streaming(attempt.id(), streaming);
  run_actions();
}

void AttemptRunner::on_progress(const Attempt& attempt, policy::Silence next_silence, Time now) {
  machine_.on_progress(attempt.id(), next_silence, now);
  run_actions();
}

CallerStream* AttemptRunner::claim_stream(const Attempt& attempt) {
  CallerStream* stream = parts_.listener.stream();
  const bool is_new = machine_.committed() != attempt.id();
  if (stream == nullptr || !machine_.on_content(attempt.id())) return nullptr;
  if (!is_new) return stream;
  const policy::AttemptSpec& spec = attempt.plan().spec;
  resumed_ = resumed_ || spec.wanted == policy::Wanted::rest_of_text;
  parts_.recorder.record().attempts[slots_[attempt.id()].entry].delivered = true;
  target_at(spec.target).on_taken(attempt.plan(), Clock::now());
  run_actions();
  record_diversions(spec.target);
  return stream;
}

void AttemptRunner::on_output(const Attempt& attempt) { parts_.listener.on_output(answer_of(attempt.id())); }

void AttemptRunner::on_overload(const Error& error) {
  abandon();
  parts_.listener.on_overload(error);
}

void AttemptRunner::on_finished(Attempt& attempt) {
  const Time now = Clock::now();
  const AttemptId id = attempt.id();
  const AttemptResult& result = attempt.result();
  close(slots_[id], now);
  // A reply that the provider itself gave up on is no sign of health.
  const bool gave_up = result.finding.failure && result.finding.failure->kind == FailureKind::unavailable;
  Target& target = target_at(attempt.plan().spec.target);
  if (result.has_reply && !gave_up)
    target.on_reply(attempt.plan(), attempt.silence_times(), !result.finding.failure, now);
  if (!result.finding.failure) {
    machine_.on_success(id);
    run_actions();
    return;
  }
  failures_.push_back(failure_of(attempt, slots_[id].entry, parts_.request));
  const policy::FailedAttempt failed =
      assess_failure(attempt, target, *slots_[id].turn, !machine_.expiry(id, now).of_silence, now);
  if (row_of(failed.kind).cure == Cure::repair && attempt.reply() != nullptr)
    repair_ = inspect::repair_turn(*attempt.reply(), result.finding, attempt.error_body());
  machine_.on_failure(id, failed, now);
  if (!machine_.may_deliver(id)) attempt.discard_reply();
  run_actions();
}

// A call that lost to another at its own target had hung. One that lost elsewhere may only have been slow.
void AttemptRunner::record_diversions(std::optional<std::size_t> winner) {
  std::ranges::sort(diverted_, std::greater(), &Diverted::length);
  std::vector<std::size_t> done;
  for (const Diverted& call : diverted_) {
    const bool was_later_hedge = winner && call.target > *winner;
    if (call.target == winner || was_later_hedge || std::ranges::count(done, call.target) > 0) continue;
    done.push_back(call.target);
    if (target_at(call.target).policy().auto_hedge)
      target_at(call.target).on_diverted(call.silence, call.length);
  }
  diverted_.clear();
}

Answer AttemptRunner::answer_of(AttemptId id) {
  Attempt& attempt = *slots_[id].attempt;
  const auto committed = machine_.committed();
  return {.attempt = attempt,
          .committed = committed ? slots_[*committed].attempt.get() : nullptr,
          .entry = slots_[id].entry,
          .outcome = outcome_of(attempt, resumed_)};
}

void AttemptRunner::report_failure_of_all() {
  // What broke the caller's stream matters more than why it could not be mended.
  const auto committed = machine_.committed();
  if (committed && !slots_[*committed].attempt->result().finding.in_calls) {
    const auto own = std::ranges::find(failures_, slots_[*committed].entry, &AttemptFailure::entry);
    if (own != failures_.end()) {
      parts_.listener.on_failure(*own, failures_);
      return;
    }
  }
  parts_.listener.on_failure(decisive_failure(failures_), failures_);
}

bool AttemptRunner::is_up(std::size_t target, Time now) {
  return gateway::is_up(parts_.request, target, now);
}

policy::BudgetAnswer AttemptRunner::spend_retry(std::size_t target, Time now) {
  return target_at(target).spend_retry(now);
}

std::optional<Duration> AttemptRunner::hedge_delay(std::size_t target, policy::Silence silence) {
  return parts_.listener.hedge_delay(target, target_at(target).hedge_delay(silence));
}

Duration AttemptRunner::patience_before_diverting(std::size_t target, policy::Silence silence, Time now) {
  return target_at(target).patience_before_diverting(silence, now);
}

bool AttemptRunner::can_resume() {
  const dialect::RequestView& view = parts_.payload.view;
  const CallerStream* stream = parts_.listener.stream();
  return parts_.request.generates() && !view.side_effects && view.choices == 1 && !view.logprobs &&
         !view.resumes && stream != nullptr && stream->can_resume();
}

double AttemptRunner::jitter() { return random_fraction(); }

}  // namespace backstop::gateway
