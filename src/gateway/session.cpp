#include "gateway/session.hpp"

#include <algorithm>

#include "backstop/core/random.hpp"
#include "backstop/inspect/repair.hpp"
#include "gateway/sdk_retries.hpp"

namespace backstop::gateway {

Session::Session(const Context& context, net::Exchange& exchange, Caller caller)
    : loop_(exchange.loop()),
      job_(context, std::move(caller)),
      outlet_(exchange, job_),
      history_(job_),
      timer_(loop_) {}

void Session::run(net::Exchange& exchange) {
  if (const auto rejection = job_.read_head(exchange.request())) {
    job_.reject(exchange, *rejection);
    return;
  }
  exchange.attach(shared_from_this());
  std::string& body = exchange.request().body;
  const std::size_t size = body.size();
  loop_.work_on(
      size, weak_from_this(),
      [this, taken = std::move(body)]() mutable { rejection_ = job_.read_body(std::move(taken)); },
      [this, &exchange] { begin(exchange); });
}

void Session::begin(net::Exchange& exchange) {
  if (outlet_.abandoned()) {
    job_.log(caller_hung_up);
    return;
  }
  // A body of many small values has a tree far larger than itself.
  constexpr std::size_t negligible_tree = 256 * 1024;
  if (const std::size_t tree = job_.document.root().node()->span * sizeof(json::Node);
      tree > negligible_tree) {
    if (const auto full = exchange.charge(tree)) rejection_ = Rejection{503, "overloaded", full->message};
  }
  if (rejection_) {
    job_.reject(exchange, *rejection_);
    return;
  }
  if (answer_sdk_retry(job_, outlet_)) return;
  if (job_.request.stream) outlet_.keep_alive_every(job_.policies.front().keep_alive, weak_from_this());
  course_.emplace(job_.policies, job_.start, job_.request.side_effects,
                  job_.request.stream ? job_.overrides().patience() : std::nullopt);
  make_attempt(job_.start);
}

void Session::make_attempt(Time now) {
  const policy::Step& step = course_->step();
  if (!leg_ || leg_->stop() != step.target) leg_ = std::make_shared<Leg>(job_, step.target);
  if (course_->may_bypass() && !leg_->admit(now)) {
    history_.skip(step.target, "its circuit is open after repeated failures", now);
    follow(course_->after({.kind = FailureKind::skipped, .circuit_open = true}, now, 0), now);
    return;
  }
  Plan plan = leg_->plan(step, repair_, committed_ != nullptr, now);
  const std::size_t entry = history_.open(step.target, plan.step.cure, now);
  leader_ = attempts_
                .emplace_back(std::make_unique<Attempt>(Attempt::Surroundings{loop_, job_, outlet_, *this},
                                                        leg_, std::move(plan), course_->deadlines(now), now))
                .get();
  leader_->entry = entry;
  if (const auto patience = leg_->policy().hedge_after)
    timer_.set(now + *patience, weak_from_this(), [this] { hedge(); });
  leader_->start(shared_from_this());
}

void Session::hedge() {
  const Time now = Clock::now();
  const bool alone = std::ranges::count_if(attempts_, &Attempt::running) == 1;
  if (alone && leader_->running() && leader_->silent() && course_->hedge(now, leg_->within_budget(now))) {
    follow(Verdict::attempt, now);
  }
}

void Session::commit(Attempt& attempt, Time now) {
  if (committed_ != nullptr) return;
  committed_ = leader_ = &attempt;
  usable_ = nullptr;
  ending_.reset();
  cancel_all_but(&attempt, now);
  attempt.leg().on_answer();
}

void Session::on_output(Attempt& attempt) {
  if (committed_ == nullptr) commit(attempt, Clock::now());
  outlet_.flush(outlet_.begun() ? std::string() : history_.headers_for(attempt));
  if (outlet_.congested()) attempt.pause();
}

void Session::on_drained() {
  if (committed_ != nullptr) committed_->resume();
}

void Session::on_holding(std::size_t bytes) {
  if (bytes <= charged_for_replies_) return;
  const auto full = outlet_.charge(bytes - std::exchange(charged_for_replies_, bytes));
  if (!full) return;
  // No fault of the provider's, and no other attempt would find more room.
  cancel_all_but(nullptr, Clock::now());
  const std::string retry = job_.request.side_effects ? "x-should-retry: false\r\n" : "retry-after: 1\r\n";
  outlet_.fail("x-backstop-outcome: failed\r\n" + retry, {503, "overloaded", full->message});
  job_.record.rejected = "overloaded";
  job_.log(503);
}

void Session::on_finished(Attempt& attempt) {
  const Time now = Clock::now();
  inspect::Finding& finding = attempt.finding();
  if (attempt.committed()) commit(attempt, now);
  if (attempt.has_reply()) attempt.leg().on_answer();
  if (!finding.failure) {
    history_.close(attempt, now);
    deliver(attempt);
    return;
  }
  const policy::Setback setback = assess(attempt, now);
  history_.close(attempt, now);
  if (finding.usable) usable_ = &attempt;

  if (&attempt == committed_ && !finding.in_calls) {
    // Text is never spliced, so this attempt is the last.
    const auto chosen = attempt.leg().policy().on_failure.at(static_cast<std::size_t>(setback.kind));
    const bool as_it_is = chosen == config::Reaction::deliver
                              ? attempt.has_reply()
                              : finding.usable && chosen != config::Reaction::fail;
    as_it_is ? deliver(attempt) : fail(true);
    return;
  }
  if (&attempt != leader_) {
    conclude_if_idle();
    return;
  }
  if (&attempt == committed_) outlet_.flush(history_.headers_for(attempt));
  const Verdict verdict = course_->after(setback, now, random_fraction());
  if (verdict == Verdict::deliver) {
    deliver(attempt);
    return;
  }
  if (verdict == Verdict::attempt && course_->step().cure == Cure::repair)
    repair_ = inspect::repair_turn(attempt.reply(), finding, attempt.error_body());
  if (&attempt != committed_ && &attempt != usable_) attempt.discard_reply();
  follow(verdict, now);
}

policy::Setback Session::assess(Attempt& attempt, Time now) {
  Failure& failure = *attempt.finding().failure;
  const bool turned_down =
      attempt.status() / 100 == 4 && attempt.status() != 408 &&
      (class_of(failure.kind) != FailureClass::schema || failure.kind == FailureKind::schema_rejected);
  const bool context_full = std::ranges::count(attempt.reply().choices, dialect::Finish::context_full,
                                               &dialect::Choice::finish) > 0;
  policy::Setback setback{.retry_after = failure.retry_after,
                          .took = now - attempt.started(),
                          .did_nothing = failure.never_sent || turned_down,
                          .has_reply = attempt.has_reply(),
                          .translated = !attempt.leg().native(),
                          .limit_can_rise = attempt.plan().limit_can_rise && !context_full,
                          .fallback_is_up = fallback_is_up(now),
                          .within_budget = attempt.leg().within_budget(now)};
  if (!attempt.has_reply()) attempt.leg().learn(attempt.plan(), failure, setback, now);
  setback.kind = failure.kind;
  return setback;
}

bool Session::fallback_is_up(Time now) const {
  const auto later = std::span(job_.chain.stops).subspan(course_->step().target + 1);
  return std::ranges::any_of(later, [&](const policy::Stop& stop) {
    return !job_.setup().upstreams[stop.provider].state->target(stop.model)->lock()->circuit.blocks(now);
  });
}

void Session::follow(Verdict verdict, Time now) {
  leader_ = nullptr;
  timer_.cancel();
  if (verdict != Verdict::attempt) {
    ending_ = verdict;
    conclude_if_idle();
    return;
  }
  leg_->charge_for(course_->step(), now);
  if (const Duration wait = course_->step().wait; wait > Duration()) {
    timer_.set(now + wait, weak_from_this(), [this] { make_attempt(Clock::now()); });
  } else {
    make_attempt(now);
  }
}

void Session::conclude_if_idle() {
  if (!ending_ || std::ranges::any_of(attempts_, &Attempt::running)) return;
  if (ending_ == Verdict::give_up && usable_ != nullptr) {
    deliver(*usable_);
  } else {
    fail(false);
  }
}

void Session::deliver(Attempt& attempt) {
  if (attempts_.size() > 1) cancel_all_but(nullptr, Clock::now());
  timer_.cancel();
  history_.mark_delivered(attempt);
  const std::string headers = history_.headers_for(attempt);
  if (!job_.request.stream) {
    outlet_.respond(headers, attempt.body_for_caller());
  } else {
    committed_ == nullptr || committed_ == &attempt ? attempt.finish_stream()
                                                    : committed_->finish_stream_with_calls_of(attempt);
    outlet_.end_stream(headers);
  }
  job_.log(200);
}

void Session::fail(bool of_last_attempt) {
  const dialect::ErrorReply error = history_.error(of_last_attempt);
  outlet_.fail(history_.error_headers() + (outlet_.begun() ? "" : expect_sdk_retry(job_, error)), error);
  job_.log(error.status);
}

void Session::on_hangup() {
  cancel_all_but(nullptr, Clock::now());
  outlet_.abandon();
  if (course_) job_.log(caller_hung_up);  // else the body is still being read, and begin() does it
}

void Session::cancel_all_but(const Attempt* spared, Time now) {
  timer_.cancel();
  for (const auto& attempt : attempts_) {
    if (attempt.get() == spared || !attempt->running()) continue;
    attempt->cancel();
    history_.close(*attempt, now);
  }
}

}  // namespace backstop::gateway
