// What a target is sent. What it teaches is in target_learning.cpp.
#include "gateway/target/target.hpp"

#include <fmt/format.h>

#include <boost/container_hash/hash.hpp>

#include "backstop/core/random.hpp"
#include "backstop/cost/tokens.hpp"

namespace backstop::gateway {

bool is_up(const Request& request, std::size_t target, Time now) {
  const policy::Target& where = request.chain.targets[target];
  const auto state = request.setup().upstreams[where.provider].state->target(where.model);
  return !state->facts.lock()->circuits.blocks(request.chain.route, now);
}

Target::Target(const Request& request, Payload& payload, std::size_t index, Time now)
    : request_(request),
      payload_(payload),
      index_(index),
      state_(request.passes_through() ? std::make_shared<state::TargetState>(dialect::Quirks())
                                      : upstream().state->target(where().model)),
      pacer_(settings().passthrough_key ? state_->pacer_for_key(request.caller.provider_key, now)
                                        : std::shared_ptr<state::RatePacer>(state_, &state_->pacer)),
      dialect_(upstream().provider->dialect_for(request.caller.endpoint, where().model,
                                                !payload.view.tools.empty() || payload.view.has_other_tools)),
      quirks_(state_->known_quirks),
      forms_(request, payload, index, dialect_ == request.caller.endpoint.dialect) {
  if (!request.generates()) return;
  const std::string_view extra_body = policy().extra_body ? *policy().extra_body : std::string_view();
  thinking_ = dialect::thinking_of(payload.view, policy().params.get(), extra_body, quirks_);
  const auto facts = state_->facts.lock();
  if (!facts->lessons.empty()) {
    if (const dialect::Quirks* learned = facts->lessons.find(lesson_key(), now)) quirks_ = *learned;
  }
  if (!facts->needs_raised_limit.empty())
    starts_raised_ = facts->needs_raised_limit.find(raised_limit_key(), now) != nullptr;
  forms_.recall(facts.value, now);
}

std::size_t Target::lesson_key() const {
  const dialect::RequestView& view = payload_.view;
  std::size_t key = view.shape;
  boost::hash_combine(key, std::tuple(static_cast<int>(view.dialect), static_cast<int>(dialect_)));
  return key;
}

// Of what shapes the answer: the response schema, or the forced tool.
std::size_t Target::schema_hash() {
  const dialect::RequestView& view = payload_.whole().view;
  const std::string_view schema = view.response.schema ? view.response.schema.raw() : view.forced_tool;
  if (!schema_hash_) schema_hash_ = state::RequestKind::schema_class_of(schema);
  return *schema_hash_;
}

std::size_t Target::raised_limit_key() {
  std::size_t key = schema_hash();
  boost::hash_combine(key, std::hash<std::string_view>()(request_.chain.route));
  return key;
}

bool Target::admit(bool may_bypass, Time now) {
  const auto facts = state_->facts.lock();
  if (may_bypass && facts->circuits.blocks(request_.chain.route, now)) return false;
  facts->circuits.admit(request_.chain.route, now, policy().breaker);
  return true;
}

std::int64_t Target::estimated_tokens() const {
  const std::int64_t asked_for = std::clamp<std::int64_t>(payload_.view.max_tokens.value_or(0), 0, 1'000'000);
  return cost::estimate_tokens(payload_.text().size()) + (quirks_.charges_requested_limit ? asked_for : 0);
}

bool Target::streams(const policy::AttemptSpec& spec) const {
  const dialect::RequestView& view = payload_.view;
  if (!request_.generates() || quirks_.cannot_stream ||
      (quirks_.cannot_stream_structured && view.structured()))
    return false;
  if (view.stream || quirks_.must_stream) return true;
  const bool may_watch = settings().traits.watched_by_default || policy().watch_is_set;
  return may_watch && view.watchable && !spec.unwatched && policy::applies(policy().watch, view.structured());
}

Plan Target::plan(const policy::AttemptSpec& spec, std::optional<dialect::Changes::Repair> turns, Time now) {
  const config::Policy& rules = policy();
  const bool native = !request_.generates() || !dialect::needs_translation(payload_.view, dialect_, quirks_);
  Plan plan{.spec = spec,
            .dialect = dialect_,
            .native = native && dialect_ == request_.caller.endpoint.dialect,
            .forms = forms_,
            .changes = {.model = where().model, .quirks = quirks_}};
  if (request_.passes_through())
    return plan;  // with the first key: files belong to the account that made them

  if (settings().api_keys.size() > 1)
    plan.key = next_key_ ? *std::exchange(next_key_, std::nullopt)
                         : upstream().keys->lock()->pick(where().model, now);
  if (!std::exchange(counted_, true)) upstream().state->budget.lock()->count_first_attempt(now);
  if (!request_.generates()) return plan;

  plan.spec.raised = spec.raised || starts_raised_;
  plan.thinking_budget = thinking_.budget;
  plan.changes.stream = streams(spec);
  plan.changes.repair = std::move(turns);
  plan.changes.params = rules.params.get();
  if (rules.extra_body) plan.changes.extra_body = *rules.extra_body;
  plan.changes.drop_builtin_tools = rules.builtin_tools == config::BuiltinTools::drop;
  plan.changes.wants_usage = request_.setup().counts_tokens;

  inspect::Expectation& expectation = plan.expectation;
  expectation.request = &payload_.view;
  expectation.validate = rules.validate;
  expectation.detect_loops = rules.loop_detection;
  expectation.needs_call = spec.wanted == policy::Wanted::calls;
  expectation.translated = !plan.native;
  expectation.loop_cut = spec.last_chance ? inspect::LoopCut::if_hopeless : inspect::LoopCut::early;
  plan_nonce(plan);
  if (spec.wanted == policy::Wanted::rest_of_text && spec.cure != Cure::hedge) plan.spec.cure = Cure::resume;
  return plan;
}

void Target::plan_nonce(Plan& plan) {
  using config::NoncePlace;
  // Claude's thinking signatures are bound to the prompt.
  const bool is_claude = quirks_.claude;
  const NoncePlace place = policy().nonce.value_or(is_claude ? NoncePlace::none : NoncePlace::start);
  const bool bound_to_prompt = payload_.view.resumes && dialect::traits_of(dialect_).resumes_by_token;
  // The request to go on is a new prompt already, and the cache of the old one is worth keeping.
  const bool resumes = plan.spec.wanted == policy::Wanted::rest_of_text;
  if (plan.spec.nonce && place != NoncePlace::none && !bound_to_prompt && !resumes) {
    const bool fresh = plan.spec.cure == Cure::nonce || plan.spec.cure == Cure::hedge;
    if (fresh || nonce_.empty()) nonce_ = fmt::format("<!-- {} -->\n", random_hex(16));
    plan.changes.nonce = nonce_;
    plan.changes.nonce_at_end = place == NoncePlace::end;
    plan.expectation.nonce = nonce_;
  } else if (plan.spec.cure == Cure::nonce) {
    plan.spec.cure = Cure::retry;
  }
  plan.expectation.drop_signatures = is_claude && (!plan.changes.nonce.empty() || plan.changes.repair);
}

}  // namespace backstop::gateway
