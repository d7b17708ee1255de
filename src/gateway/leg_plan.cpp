// What a leg sends. What it learns is in leg_health.cpp.
#include <fmt/format.h>

#include "backstop/core/random.hpp"
#include "backstop/core/text.hpp"
#include "backstop/policy/token_limit.hpp"
#include "gateway/leg.hpp"

namespace backstop::gateway {
namespace {

bool applies(config::When when, const dialect::RequestView& request) {
  return when == config::When::always || (when == config::When::structured && request.structured());
}

dialect::SentSchema as_sent(const schema::Cleaned* cleaned, schema::Profile profile, bool native) {
  if (cleaned == nullptr || (native && cleaned->unchanged)) return {};
  return {cleaned->text, cleaned->strict, profile == schema::Profile::gemini_openapi};
}

}  // namespace

Leg::Leg(Job& job, std::size_t stop)
    : job_(job),
      stop_(stop),
      upstream_(job.setup().upstreams[where().provider]),
      state_(upstream_.state->target(where().model)),
      dialect_(upstream_.provider->dialect_for(job.caller.endpoint)),
      forms_(job, stop, native()) {
  const auto facts = state_->lock();
  quirks_ = facts->quirks;
  forms_.recall(facts.value);
}

dialect::AuxiliaryTarget Leg::auxiliary_target(const Plan& plan) const {
  return {dialect_, settings().type == config::ProviderType::vertex, where().model, plan.changes.quirks};
}

Plan Leg::plan(const policy::Step& step, const std::optional<dialect::Changes::Repair>& repair,
               bool calls_only, Time now) {
  const dialect::RequestView& request = job_.request;
  Plan plan{.step = step,
            .changes = {.model = where().model, .quirks = quirks_},
            .expectation = {.request = &request,
                            .validate = policy().validate,
                            .detect_loops = policy().loop_detection,
                            .needs_call = calls_only,
                            .translated = !native()}};
  if (settings().api_keys.size() > 1) plan.key = upstream_.state->keys.lock()->pick(now);
  if (!std::exchange(counted_, true)) upstream_.state->budget.lock()->count_first_attempt(now);
  if (!job_.generates()) return plan;

  if (step.repair) plan.changes.repair = repair;
  plan_nonce(plan);
  plan_schemas(plan);
  plan_stream(plan);

  const bool can_run_again = !plan.live && !request.resumes && (!request.side_effects || policy().replay);
  const policy::TokenLimit limit = policy::choose_limit(
      policy().max_output_tokens, {request.max_tokens, quirks_.max_output_tokens,
                                   can_run_again && !quirks_.omit_default_limit, step.raised});
  plan.changes.max_tokens = limit.ours;
  plan.changes.limit_is_ours = !request.max_tokens;
  plan.limit_can_rise = limit.can_rise;
  plan.expectation.callers_limit = request.max_tokens && !limit.ours;
  return plan;
}

void Leg::plan_nonce(Plan& plan) {
  const bool is_claude = dialect_ == dialect::Id::anthropic ||
                         (dialect_ == dialect::Id::bedrock && contains(where().model, "anthropic"));
  const config::NoncePlace place =
      policy().nonce.value_or(is_claude ? config::NoncePlace::none : config::NoncePlace::start);
  // A continuation token is only good for the unchanged request.
  const bool bound_to_prompt = job_.request.resumes && dialect_ == dialect::Id::gemini;
  if (plan.step.nonce && place != config::NoncePlace::none && !bound_to_prompt) {
    const bool fresh = plan.step.cure == Cure::nonce || plan.step.cure == Cure::hedge;
    if (fresh || nonce_.empty()) nonce_ = fmt::format("<!-- {} -->\n", random_hex(16));
    plan.changes.nonce = plan.expectation.nonce = nonce_;
    plan.changes.nonce_at_end = place == config::NoncePlace::end;
  } else if (plan.step.cure == Cure::nonce) {
    plan.step.cure = Cure::retry;
  }
  plan.expectation.drop_signatures = is_claude && (!plan.changes.nonce.empty() || plan.changes.repair);
}

void Leg::plan_schemas(Plan& plan) const {
  const dialect::RequestView& request = job_.request;
  dialect::Changes& changes = plan.changes;
  const schema::Profile profile = forms_.response_profile(quirks_);
  const schema::Cleaned* response = forms_.response(quirks_);
  plan.expectation.response = {job_.response_schema.get(), response};
  if (response != nullptr && profile == schema::Profile::prompt) {
    changes.json_mode_only = true;
    changes.instruction =
        "Answer with one JSON value and nothing else. It must satisfy this JSON Schema:\n" + response->text;
  } else if (request.format == dialect::Format::json && quirks_.no_schema_with_tools &&
             !request.tools.empty()) {
    changes.json_mode_only = true;
    changes.instruction = "Answer with one JSON value and nothing else.";
  } else {
    changes.response = as_sent(response, profile, native());
  }
  changes.tools.reserve(request.tools.size());
  plan.expectation.tools.reserve(request.tools.size());
  for (std::size_t i = 0; i < request.tools.size(); ++i) {
    const schema::Cleaned* tool = forms_.tool(i);
    changes.tools.push_back(as_sent(tool, forms_.tool_profile(), native()));
    plan.expectation.tools.push_back({job_.tool_schemas[i].get(), tool});
  }
}

void Leg::plan_stream(Plan& plan) const {
  const dialect::RequestView& request = job_.request;
  const bool can_stream =
      !quirks_.cannot_stream && !(quirks_.cannot_stream_structured && request.structured());
  plan.changes.stream =
      can_stream && (request.stream || (request.watchable && applies(policy().watch, request)));

  // What is certain to be amended cannot go out as it comes.
  const schema::Cleaned* response = plan.expectation.response.sent;
  const bool will_be_amended =
      (response != nullptr && response->reshaping) || plan.expectation.drop_signatures;
  plan.live = request.stream && can_stream && !applies(policy().hold, request) && !will_be_amended &&
              !plan.expectation.needs_call;
}

Result<dialect::AuxiliaryCall> Leg::body_for(const Plan& plan, bool may_borrow) const {
  if (!job_.generates())
    return dialect::write_auxiliary_call(job_.caller.endpoint, job_.request.body, auxiliary_target(plan));
  dialect::AuxiliaryCall call;
  if (native()) {
    job_.dialect().edit_request(job_.request, plan.changes, call.body, may_borrow ? &call.loan : nullptr);
    return call;
  }
  const auto& conversation = job_.conversation();
  if (!conversation) return conversation.error();
  auto body = dialect::provider_dialect(dialect_).write_request(*conversation, plan.changes);
  if (!body) return body.error();
  call.body = std::move(*body);
  return call;
}

Result<net::Outgoing> Leg::address(const Plan& plan, dialect::AuxiliaryCall call) const {
  if (settings().passthrough_key) {
    // The caller's credential was meant for one provider, which can only be the first that takes it.
    for (const policy::Stop& stop : job_.chain.stops) {
      if (stop.provider == where().provider) break;
      if (job_.setup().settings.providers[stop.provider].passthrough_key) {
        return Error{"the caller's credential is passed to one provider only"};
      }
    }
    job_.sent_callers_key = true;
  }

  const std::string_view caller_key =
      settings().passthrough_key ? std::string_view(job_.caller.provider_key) : "";
  auto outgoing = provider().address({job_.caller.endpoint, *job_.head, dialect_, where().model,
                                      plan.changes.stream, call.verb, plan.key, caller_key},
                                     std::move(call.body));
  if (outgoing) {
    outgoing->loan = call.loan;  // only Bedrock signs a body, and no caller speaks its dialect
    outgoing->connect_timeout = policy().timeouts.connect;
    outgoing->may_resend = !job_.request.side_effects || policy().replay;
  }
  return outgoing;
}

}  // namespace backstop::gateway
