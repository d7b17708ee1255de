// What a target's attempts teach: its health, its keys, its quirks, its silences and the schemas it takes.
#include "backstop/core/failure_table.hpp"
#include "gateway/target/target.hpp"

namespace backstop::gateway {
namespace {

constexpr auto rate_limited_key_rest = std::chrono::seconds(30);  // where the provider names no time
constexpr auto dead_key_rest = std::chrono::minutes(5);
constexpr auto lesson_lasts = std::chrono::minutes(10);
constexpr auto raised_limit_lasts = std::chrono::hours(24);

}  // namespace

policy::BudgetAnswer Target::spend_retry(Time now) {
  const auto budget = upstream().state->budget.lock();
  if (!budget->try_spend(now, request_.setup().settings.retry_budget))
    return budget->is_worth_waiting_for(now) ? policy::BudgetAnswer::wait : policy::BudgetAnswer::refused;
  retries_spent_.push_back(now);
  return policy::BudgetAnswer::granted;
}

// A part of a batch goes by the whole batch's, and adds nothing to them.
state::Silences& Target::silences(state::TargetFacts& facts, policy::Silence silence) {
  const dialect::RequestView& view = payload_.view;
  state::SilenceModel& model =
      facts.silences.of({.route = request_.chain.route,
                         .generates = request_.generates(),
                         .streamed = streams({}),
                         .schema = schema_hash(),
                         .has_tools = !view.tools.empty() || view.has_other_tools,
                         .size_class = state::RequestKind::size_class_of(payload_.whole().text().size()),
                         .effort = view.effort,
                         .slow = thinking_.slow});
  return silence == policy::Silence::before_output ? model.before_output : model.within_output;
}

std::optional<Duration> Target::hedge_delay(policy::Silence silence) {
  return silences(state_->facts.lock().value, silence).threshold();
}

Duration Target::patience_before_diverting(policy::Silence silence, Time now) {
  if (payload_.is_part()) return {};
  return silences(state_->facts.lock().value, silence).patience_before_diverting(now);
}

void Target::on_diverted(policy::Silence silence, Duration length) {
  if (payload_.is_part()) return;
  silences(state_->facts.lock().value, silence).record_diverted(length);
}

bool Target::is_busy(Time now) const {
  if (state_->facts.lock()->last_reply > now - lesson_lasts) return true;
  return pacer_->with_throttle([&](const state::RateController& rate) { return rate.paced(now); });
}

void Target::on_taken(const Plan& plan, Time now) {
  if (plan.spec.budgeted && !retries_spent_.empty()) {
    const auto budget = upstream().state->budget.lock();
    for (const Time spent : std::exchange(retries_spent_, {})) budget->refund(spent);
    budget->note_result(true, now);
  }
  if (corrections_ != Corrections::about_model && !plan.forms.lowered()) return;
  const auto facts = state_->facts.lock();
  if (corrections_ == Corrections::about_model)
    facts->lessons.set(lesson_key(), plan.changes.quirks, now + lesson_lasts);
  plan.forms.remember(facts.value, now + lesson_lasts);
}

void Target::on_reply(const Plan& plan, const SilenceTimes& times, bool good, Time now) {
  on_taken(plan, now);
  const auto facts = state_->facts.lock();
  facts->last_reply = now;
  facts->circuits.succeeded(request_.chain.route);
  // A loop that runs to its limit says nothing of how long an answer takes, and neither does the tail of one.
  if (!good || plan.spec.wanted != policy::Wanted::everything) return;
  if (plan.spec.raised && !starts_raised_)
    facts->needs_raised_limit.set(raised_limit_key(), {}, now + raised_limit_lasts);
  if (!policy().auto_hedge || plan.spec.unwatched || payload_.is_part()) return;
  if (times.before_output) silences(facts.value, policy::Silence::before_output).record(*times.before_output);
  if (times.longest_gap) silences(facts.value, policy::Silence::between_parts).record(*times.longest_gap);
}

void Target::on_failure(const Plan& plan, const Failure& failure, Remedy remedy,
                        policy::FailedAttempt& failed, Time now) {
  if (remedy.correction) {
    quirks_ = remedy.correction->quirks;
    // A later lesson must not carry along what holds for this request alone.
    const bool general = remedy.correction->remember && corrections_ != Corrections::about_request;
    corrections_ = general ? Corrections::about_model : Corrections::about_request;
    failed.has_correction = true;
  } else if (remedy.plainer_forms) {
    forms_ = *remedy.plainer_forms;
    failed.has_plainer_schema = true;
  } else {
    failed.has_other_key = has_other_key(plan, failure, now);
    if (plan.spec.budgeted && row_of(failure.kind).has(FailureRow::budgeted))
      upstream().state->budget.lock()->note_result(false, now);
  }
}

void Target::feed_circuit(const Failure& failure, policy::FailedAttempt& failed, Time now) {
  if (!row_of(failure.kind).has(FailureRow::feeds_circuit) || request_.passes_through()) return;
  if (failure.kind == FailureKind::timeout) {
    // One caller's impatience must not divert the others.
    const config::Timeouts& configured = where().policy->timeouts;
    const bool shortened = policy().timeouts.attempt < configured.attempt ||
                           policy().timeouts.total < configured.total ||
                           request_.overrides.patience().value_or(configured.total) < configured.total;
    if (shortened && failed.took < std::min(configured.attempt, configured.first_token)) return;
  }
  const std::size_t request = payload_.whole().hash();
  const auto facts = state_->facts.lock();
  facts->circuits.fed_by(failure.kind, request_.chain.route).failed(request, now, policy().breaker);
  failed.circuit_open = facts->circuits.blocks(request_.chain.route, now);
}

bool Target::has_other_key(const Plan& plan, const Failure& failure, Time now) {
  const bool rate_limited = failure.kind == FailureKind::rate_limited;
  if (!rate_limited && failure.kind != FailureKind::auth && failure.kind != FailureKind::quota) return false;
  const std::size_t keys = settings().api_keys.size();
  ++keys_spent_;
  if (keys <= 1) return failure.kind == FailureKind::auth && keys_spent_ == 1 && upstream().provider->renew();
  if (!failure.about_key) {
    // Another key's account may own the file or have the model, but nobody else loses this one.
    next_key_ = (plan.key + 1) % keys;
    return keys_spent_ < keys;
  }
  const Duration rest = rate_limited ? failure.retry_after.value_or(rate_limited_key_rest) : dead_key_rest;
  const auto ring = upstream().keys->lock();
  ring->rest(plan.key, failure.kind == FailureKind::auth ? std::string_view() : where().model, now, rest);
  return ring->has_usable(where().model, now) && keys_spent_ < keys;
}

}  // namespace backstop::gateway
