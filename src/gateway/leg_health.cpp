// What a leg learns from its attempts: the target's health, its keys, its quirks and the schemas it takes.
#include "gateway/leg.hpp"

namespace backstop::gateway {
namespace {

constexpr auto rate_limit_cooldown = std::chrono::seconds(30);  // where the provider names no time
constexpr auto dead_key_cooldown = std::chrono::minutes(5);

}  // namespace

bool Leg::within_budget(Time now) const {
  return upstream_.state->budget.lock()->allows_retry(now, job_.setup().settings.retry_budget);
}

void Leg::charge_for(const policy::Step& step, Time now) const {
  if (step.charged) upstream_.state->budget.lock()->count_retry(now);
}

void Leg::on_answer() {
  state_->lock()->circuit.succeeded();
  forms_.remember(*state_);
}

void Leg::learn(const Plan& plan, Failure& failure, policy::Setback& setback, Time now) {
  if (job_.generates()) {
    std::optional<Result<dialect::AuxiliaryCall>> sent;  // written again on first need
    const auto alters_request = [&](const dialect::Quirks& quirks) {
      Plan other = plan;
      other.changes.quirks = quirks;
      const auto& before = sent ? *sent : sent.emplace(body_for(plan));
      const auto after = body_for(other);
      return before && after && before->body != after->body;
    };
    if (const auto correction =
            dialect::correction_for(failure, job_.request, plan.changes, !native(), alters_request)) {
      quirks_ = correction->quirks;
      // A later lesson must not carry along what holds for this request alone.
      has_own_quirks_ = has_own_quirks_ || !correction->remember;
      if (!has_own_quirks_) state_->lock()->quirks = quirks_;
      setback.has_correction = true;
      return;
    }
  }
  // Some providers word every bad request like a rejected schema.
  if (failure.kind == FailureKind::schema_rejected && !forms_.any_sent(quirks_))
    failure.kind = FailureKind::bad_request;
  setback.has_plainer_schema =
      failure.kind == FailureKind::schema_rejected && forms_.step_down(failure.detail, quirks_);
  setback.has_other_key = has_other_key(plan, failure, now);
  feed_circuit(failure, setback, now);
}

void Leg::feed_circuit(const Failure& failure, policy::Setback& setback, Time now) {
  bool counts = failure.kind == FailureKind::unreachable || failure.kind == FailureKind::unavailable;
  if (failure.kind == FailureKind::timeout) {
    // One caller's impatience must not divert the others.
    const config::Timeouts& configured = where().policy->timeouts;
    const bool shortened = policy().timeouts.attempt < configured.attempt ||
                           policy().timeouts.total < configured.total ||
                           job_.overrides().patience().value_or(configured.total) < configured.total;
    counts =
        !shortened || setback.took >= std::min({configured.attempt, configured.first_token, configured.idle});
  }
  const auto facts = state_->lock();
  // Once for each request, so that one prompt that upsets a provider cannot open the circuit.
  if (counts && !std::exchange(fed_circuit_, true)) facts->circuit.failed(now, policy().breaker);
  setback.circuit_open = counts && facts->circuit.blocks(now);
}

bool Leg::has_other_key(const Plan& plan, const Failure& failure, Time now) {
  const bool rate_limited = failure.kind == FailureKind::rate_limited;
  if (!rate_limited && failure.kind != FailureKind::auth && failure.kind != FailureKind::quota) return false;
  const std::size_t keys = settings().api_keys.size();
  ++keys_spent_;
  if (keys <= 1) return failure.kind == FailureKind::auth && keys_spent_ == 1 && provider().renew();
  const Duration cooldown =
      rate_limited ? failure.retry_after.value_or(rate_limit_cooldown) : dead_key_cooldown;
  return upstream_.state->keys.lock()->cool(plan.key, now, cooldown) && keys_spent_ < keys;
}

}  // namespace backstop::gateway
