#include "backstop/policy/retry_state.hpp"

#include <algorithm>
#include <utility>

#include "backstop/core/failure_table.hpp"

namespace backstop::policy {
namespace {

using config::Reaction;
using namespace std::chrono_literals;

// Each kind of free resend ends by itself; this bounds a provider that finds a new objection every time.
constexpr int most_free_resends = 32;
// With nowhere else to turn, three hangs in a row would otherwise cost a request all of `attempt`.
constexpr int most_calls_when_hedging_alone = 5;

// Doubles with each retry, up to 32 times the first or 8 s, whichever is longer.
Duration backoff(Duration first, int retries_made, double jitter) {
  const Duration longest = std::max<Duration>(first * 32, 8s);
  const Duration full = std::min(first * (1 << std::min(retries_made, 13)), longest);
  return std::chrono::duration_cast<Duration>(full * (0.5 + jitter / 2));
}

}  // namespace

RetryState::RetryState(std::span<const config::Policy> policies, RequestTraits traits, Conditions& conditions)
    : policies_(policies), traits_(traits), conditions_(conditions), targets_(policies.size()) {
  for (std::size_t i = 0; i < traits.first_target; ++i) targets_[i].visit = Visit::bypassed;
  begin_target(traits.first_target, traits.start);
  if (traits.is_part) spec_.cure = Cure::split;
}

AttemptSpec RetryState::next() const {
  AttemptSpec spec = spec_;
  const auto on_loop = policy().on_failure.at(static_cast<std::size_t>(FailureKind::loop));
  spec.last_chance = target().attempts >= policy().attempts || !may_hedge() ||
                     on_loop.value_or(Reaction::retry) != Reaction::retry;
  return spec;
}

std::optional<std::size_t> RetryState::next_fresh(Time now, bool must_be_up) const {
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (targets_[i].visit == Visit::fresh && (!must_be_up || conditions_.is_up(i, now))) return i;
  }
  return std::nullopt;
}

bool RetryState::may_bypass() const { return first_visit_ && has_later_target(); }

Time RetryState::total_end(std::size_t index) const {
  return traits_.start +
         std::min(policies_[index].timeouts.total, traits_.patience.value_or(Duration::max()));
}

Time RetryState::share_before(Time end) const {
  // A request that cannot move on after a timeout has no reason to save time for that.
  if (!has_later_target() || !may_hedge()) return end;
  return target_start_ + (end - target_start_) / 3 * 2;
}

Deadlines RetryState::deadlines(Time attempt_start) const {
  const config::Timeouts& timeouts = policy().timeouts;
  const Time attempt_end = attempt_start + timeouts.attempt;
  const Time whole_end = traits_.start + timeouts.total;
  const auto if_set = [](bool is_set, Time end) { return is_set ? end : Time::max(); };
  const Time chosen_end = if_set(timeouts.attempt_is_set, attempt_end);
  return {.silent = std::min(attempt_end, share_end()),
          .streaming = std::min(chosen_end, if_set(timeouts.total_is_set, share_before(whole_end))),
          .committed = std::min(chosen_end, if_set(timeouts.total_is_set, whole_end))};
}

Time RetryState::wait_deadline(Time now) {
  if (!waiting_since_) waiting_since_ = now;
  return std::min(*waiting_since_ + policy().queue.value_or(Duration()), total_end(spec_.target));
}

RetryState::Verdict RetryState::after_open_circuit(Time now) {
  target().visit = Visit::bypassed;
  --target().attempts;
  bypassed_ = spec_.target;
  return next_target(now);
}

RetryState::Verdict RetryState::after_no_turn(Duration expected_wait, Time now) {
  // With a fallback the request did not wait here, and may still come back to do so.
  return has_fallback(now) && policy().queue ? defer(expected_wait, now) : next_target(now);
}

RetryState::Verdict RetryState::after_failure(const FailedAttempt& failed, Time now) {
  if (failed.kind == FailureKind::skipped) return next_target(now);
  bypassed_.reset();
  first_visit_ = false;
  if (failed.kind == FailureKind::timeout) ++target().hangs;
  if (failed.kind == FailureKind::loop) ++target().loops;
  if (failed.kind != FailureKind::rate_limited) waiting_since_.reset();

  auto chosen = policy().on_failure.at(static_cast<std::size_t>(failed.kind));
  if (chosen == Reaction::deliver && !failed.has_reply) chosen.reset();
  const bool may_go_on = !traits_.single_call && (may_repeat() || failed.did_nothing);

  // A correction mends Backstop's own mistake, so no configured reaction stands in its way.
  const bool wants_retry = !chosen || chosen == Reaction::retry;
  if (may_go_on && (wants_retry || failed.has_correction) && now < share_end() && resend_for_free(failed))
    return Verdict::attempt;

  const Reaction reaction = chosen ? *chosen : default_reaction(failed, now);
  if (reaction == Reaction::deliver) return Verdict::deliver;
  if (reaction == Reaction::fail) return chosen ? Verdict::fail : Verdict::give_up;
  if (!may_go_on) return Verdict::give_up;
  if (!chosen && should_split(failed.kind)) return Verdict::split;

  if (failed.kind == FailureKind::rate_limited && policy().queue && !chosen) {
    // With no sign that waiting helps, a 429 may be all that this key will ever get.
    const bool may_pass = failed.retry_after || failed.is_busy;
    if (!may_pass && target().rate_limits + 1 >= std::max(policy().attempts, config::Policy().attempts))
      return next_target(now);
    // These calls cost no `attempts`, so only a wait that grows can bound them.
    const Duration first_wait = std::max<Duration>(policy().backoff, 1ms);
    const Duration own_wait = backoff(first_wait, target().rate_limits++, conditions_.jitter());
    spec_.cure = Cure::retry;
    return defer(std::max(failed.retry_after.value_or(Duration()), own_wait), now);
  }
  if (reaction == Reaction::retry && retry(failed, now)) return Verdict::attempt;
  // What a model cannot do with many items it may do with fewer, and only a single item goes elsewhere.
  if (traits_.is_part && row_of(failed.kind).blame == Blame::model && conditions_.can_split())
    return Verdict::split;
  return next_target(now);
}

// The provider turned the request down without generating, and a different one may pass.
bool RetryState::resend_for_free(const FailedAttempt& failed) {
  if (free_resends_ >= most_free_resends) return false;
  if (failed.has_correction) {
    spec_.cure = Cure::correction;
  } else if (failed.has_plainer_schema) {
    spec_.cure = Cure::plainer_schema;
  } else if (failed.has_other_key) {
    spec_.cure = Cure::other_key;
  } else {
    return false;
  }
  spec_.backoff = {};
  spec_.budgeted = false;
  spec_.awaits_budget = false;
  ++free_resends_;
  return true;
}

bool RetryState::should_split(FailureKind kind) const {
  if (spec_.wanted != Wanted::everything) return false;
  const bool too_large = kind == FailureKind::truncated || kind == FailureKind::context_length;
  const bool stuck = kind == FailureKind::timeout || kind == FailureKind::loop;
  // The whole batch has had its nonce, so its parts are spared theirs.
  const bool nonce_is_spent =
      traits_.is_part || target().hangs + target().loops > 1 || target().attempts >= policy().attempts;
  return (too_large || (stuck && nonce_is_spent)) && conditions_.can_split();
}

Reaction RetryState::default_reaction(const FailedAttempt& failed, Time now) const {
  const Cure cure = row_of(failed.kind).cure;
  if (cure == Cure::none) return failed.has_reply ? Reaction::deliver : Reaction::fail;
  bool worth_a_retry = cure != Cure::fallback;
  const bool stalled_stream = failed.kind == FailureKind::timeout && spec_.wanted == Wanted::rest_of_text;
  if (failed.kind == FailureKind::rate_limited || stalled_stream) {
    worth_a_retry = !has_fallback(now);
  } else if (failed.kind == FailureKind::truncated) {
    worth_a_retry = failed.limit_can_rise;
  } else if (failed.kind == FailureKind::timeout) {
    worth_a_retry = target().hangs == 1;
  }
  return worth_a_retry ? Reaction::retry : Reaction::next;
}

AttemptSpec RetryState::cure_for(const FailedAttempt& failed) const {
  const FailureRow& row = row_of(failed.kind);
  AttemptSpec spec = spec_;
  spec.cure = Cure::retry;
  spec.backoff = {};
  spec.budgeted = row.has(FailureRow::budgeted);
  spec.awaits_budget = false;
  spec.unwatched = spec.unwatched || failed.unsound_stream;
  if (row.cure == Cure::nonce) {
    spec.cure = Cure::nonce;
    spec.nonce = true;
  } else if (row.cure == Cure::repair) {
    spec.cure = Cure::repair;
    spec.repair = true;
    spec.nonce = false;
  } else if (row.cure == Cure::raise_limit && failed.limit_can_rise) {
    spec.cure = Cure::raise_limit;
    spec.raised = true;
  } else {
    spec.backoff = std::max(failed.retry_after.value_or(Duration()),
                            backoff(policy().backoff, target().attempts - 1, conditions_.jitter()));
  }
  return spec;
}

// Moves on to a retry at the same target, if the request can afford one.
bool RetryState::retry(const FailedAttempt& failed, Time now) {
  if (target().attempts >= policy().attempts) return false;
  // Nobody waits on a provider that is down, or that asks for time, while another is up.
  const bool asks_for_time = failed.kind == FailureKind::unavailable && failed.retry_after > 10s;
  if ((failed.circuit_open || asks_for_time) && has_fallback(now)) return false;

  AttemptSpec spec = cure_for(failed);
  // The best guess at how long the retry will take is how long this attempt took.
  const Duration needed = spec.backoff + (has_later_target() ? failed.took : Duration());
  if (now + needed >= share_end()) return false;
  if (spec.budgeted) {
    // Charged now, not when it starts: all that back off together would find the budget unspent.
    const BudgetAnswer answer = conditions_.spend_retry(spec.target, now);
    spec.awaits_budget = answer == BudgetAnswer::wait && policy().queue && !has_fallback(now);
    if (answer != BudgetAnswer::granted && !spec.awaits_budget) return false;
  }
  spec_ = spec;
  ++target().attempts;
  return true;
}

bool RetryState::may_hedge_here(Time now) const {
  const bool has_attempts = target().attempts < policy().attempts;
  if (!policy().auto_hedge) return has_attempts && target().hangs == 0;
  if (has_fallback(now)) return has_attempts && target().hangs == 0 && spec_.wanted != Wanted::rest_of_text;
  return has_attempts || (!policy().attempts_is_set && target().attempts < most_calls_when_hedging_alone);
}

bool RetryState::splits_instead_of_hedging() const {
  return spec_.wanted == Wanted::everything && (traits_.is_part || target().hangs > 0) &&
         conditions_.can_split();
}

bool RetryState::would_divert(Time now) const {
  return splits_instead_of_hedging() || (!may_hedge_here(now) && has_fallback(now));
}

RetryState::Verdict RetryState::hedge(Time now) {
  if (splits_instead_of_hedging()) return Verdict::split;
  if (may_hedge_here(now) && repeat_with_nonce(now)) return begin_hedge();
  const auto later = next_fresh(now, policy().auto_hedge);
  if (!later || now >= total_end(*later)) return Verdict::give_up;
  begin_target(*later, now);
  return begin_hedge();
}

RetryState::Verdict RetryState::hedge_here(Time now) {
  const bool may_help = target().attempts < policy().attempts && !splits_instead_of_hedging();
  return may_help && repeat_with_nonce(now) ? begin_hedge() : Verdict::give_up;
}

// False if the retry budget has no room.
bool RetryState::repeat_with_nonce(Time now) {
  if (conditions_.spend_retry(spec_.target, now) != BudgetAnswer::granted) return false;
  spec_ = cure_for({.kind = FailureKind::timeout});
  ++target().attempts;
  ++target().hangs;
  first_visit_ = false;
  return true;
}

RetryState::Verdict RetryState::begin_hedge() {
  spec_.cure = Cure::hedge;
  bypassed_.reset();
  waiting_since_.reset();
  return Verdict::attempt;
}

void RetryState::commit_to(const AttemptSpec& spec) {
  // The targets that hedges had reached did not fail, so they stay in the chain.
  for (std::size_t i = spec.target + 1; i <= spec_.target; ++i) {
    if (targets_[i].attempts < policies_[i].attempts) targets_[i].visit = Visit::fresh;
  }
  return_to(spec);
}

void RetryState::return_to(const AttemptSpec& spec) {
  spec_ = spec;
  target().visit = Visit::begun;
  first_visit_ = false;
}

// Leaves a rate-limited target, to come back to it if no other can take the request.
RetryState::Verdict RetryState::defer(Duration wait, Time now) {
  target().visit = Visit::rate_limited;
  target().deferred = spec_;
  target().ready_at = now + wait;
  return next_target(now);
}

RetryState::Verdict RetryState::next_target(Time now) {
  const auto limited = first_to_be_ready(now);
  auto next = next_fresh(now, limited.has_value());
  if (!next && limited) {
    const Wanted wanted = spec_.wanted;
    spec_ = targets_[*limited].deferred;
    spec_.wanted = wanted;
    spec_.backoff = std::max(target().ready_at - now, Duration());
    spec_.budgeted = false;
    spec_.awaits_budget = false;
    target().visit = Visit::begun;
    first_visit_ = false;
    wait_deadline(now);
    return Verdict::attempt;
  }
  // If no later target could take the request, the one that was passed over is the last usable one.
  if (!next) next = std::exchange(bypassed_, std::nullopt);
  if (!next || now >= total_end(*next)) return Verdict::give_up;
  begin_target(*next, now);
  return Verdict::attempt;
}

// Of the rate-limited targets that are worth the wait. An earlier one is worth a second more.
std::optional<std::size_t> RetryState::first_to_be_ready(Time now) {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    if (targets_[i].visit != Visit::rate_limited) continue;
    const Time ready = std::max(targets_[i].ready_at, now);
    const Time queue_end = waiting_since_.value_or(now) + policies_[i].queue.value_or(Duration());
    if (ready >= std::min(queue_end, total_end(i))) continue;
    if (!best || ready + 1s < targets_[*best].ready_at) best = i;
  }
  return best;
}

void RetryState::begin_target(std::size_t index, Time now) {
  spec_ = {.target = index, .cure = index == 0 ? Cure::none : Cure::fallback, .wanted = spec_.wanted};
  first_visit_ = target().visit == Visit::fresh;
  target().visit = Visit::begun;
  ++target().attempts;
  target_start_ = now;
}

}  // namespace backstop::policy
