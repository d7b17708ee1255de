#include "gateway/target/plan.hpp"

#include "backstop/policy/token_limit.hpp"

namespace backstop::gateway {
namespace {

dialect::SentSchema as_sent(const schema::Cleaned* cleaned, schema::Profile profile, bool native) {
  if (cleaned == nullptr || (native && cleaned->unchanged)) return {};
  return {.text = cleaned->text,
          .strict = cleaned->strict,
          .gemini_typed = profile == schema::Profile::gemini_openapi};
}

void plan_schemas(Plan& plan, const Payload& payload) {
  const dialect::RequestView& view = payload.view;
  dialect::Changes& changes = plan.changes;
  const schema::Profile profile = plan.forms.response_profile(changes.quirks);
  const schema::Cleaned* response = plan.forms.response(changes.quirks);
  plan.expectation.response = {payload.response_schema(), response};
  if (response != nullptr && profile == schema::Profile::prompt) {
    changes.json_mode_only = true;
    changes.instruction =
        "Answer with one JSON value and nothing else. It must satisfy this JSON Schema:\n" + response->text;
  } else if (view.format == dialect::Format::json && changes.quirks.no_schema_with_tools &&
             !view.tools.empty()) {
    changes.json_mode_only = true;
    changes.instruction = "Answer with one JSON value and nothing else.";
  } else {
    changes.response = as_sent(response, profile, plan.native);
  }
  changes.tools.resize(view.tools.size());
  plan.expectation.tools.resize(view.tools.size());
  for (std::size_t i = 0; i < view.tools.size(); ++i) {
    const schema::Cleaned* tool = plan.forms.tool(i);
    changes.tools[i] = as_sent(tool, plan.forms.tool_profile(), plan.native);
    plan.expectation.tools[i] = {payload.tool_schema(i), tool};
  }
}

void plan_limit(Plan& plan, const dialect::RequestView& view, const config::Policy& policy) {
  const dialect::Quirks& quirks = plan.changes.quirks;
  const policy::TokenLimit limit = policy::choose_limit(
      policy.max_output_tokens,
      {.callers = view.max_tokens,
       .models_most = quirks.max_output_tokens,
       .thinking_budget = plan.thinking_budget,
       .can_run_again = !plan.live && !view.resumes && (!view.side_effects || policy.replay),
       .streamed = plan.changes.stream || plan.spec.unwatched,  // a retry keeps its limit
       .raised = plan.spec.raised,
       .refuses_limit = quirks.omit_default_limit,
       .hidden_reasoning = quirks.hidden_reasoning,
       .charges_request = quirks.charges_requested_limit});
  plan.changes.max_tokens = limit.sent;
  if (const auto whole = limit.sent ? limit.sent : view.max_tokens; whole > 0 && plan.tokens_sent_on > 0) {
    // The limit is for the whole answer, but the last words must be said again.
    constexpr std::int64_t overlap = 48;
    plan.changes.max_tokens =
        std::min(*whole, std::max<std::int64_t>(*whole - plan.tokens_sent_on, 0) + overlap);
  }
  plan.changes.ceiling = policy.max_output_tokens.ceiling;
  plan.changes.limit_is_ours = !view.max_tokens;
  plan.limit_can_rise = limit.can_rise && !quirks.room_for_output;
  plan.expectation.callers_limit = view.max_tokens && !limit.sent && !quirks.room_for_output;
  plan.expectation.checkpoint = limit.checkpoint;
  plan.expectation.enforced_limit = limit.enforced;
}

Result<dialect::AuxiliaryCall> write_body(const Plan& plan, const dialect::Changes& changes,
                                          const Request& request, Payload& payload, bool may_borrow) {
  dialect::AuxiliaryCall call;
  if (!dialect::needs_translation(payload.view, plan.dialect, changes.quirks)) {
    request.dialect().edit_request(payload.view, changes, call.body, may_borrow ? &call.loan : nullptr);
    return call;
  }
  const auto& conversation = payload.conversation();
  if (!conversation) return conversation.error();
  dialect::note_untranslated(payload.view, changes);
  auto body = dialect::provider_dialect(plan.dialect).write_request(*conversation, changes);
  if (!body) return body.error();
  call.body = std::move(*body);
  return call;
}

}  // namespace

void complete_plan(Plan& plan, const Request& request, const Payload& payload) {
  const dialect::RequestView& view = payload.view;
  const config::Policy& policy = request.policies[plan.spec.target];
  plan_schemas(plan, payload);
  plan.restoration = dialect::Restoration(view, plan.changes, plan.dialect);
  plan.expectation.restoration = &plan.restoration;
  plan.changes.adjustments = &plan.adjustments;
  plan.live = view.stream && plan.changes.stream && !policy::applies(policy.hold, view.structured()) &&
              !plan.expectation.needs_call;
  plan_limit(plan, view, policy);
}

Result<dialect::AuxiliaryCall> write_generation_body(const Plan& plan, const Request& request,
                                                     Payload& payload, bool may_borrow) {
  return write_body(plan, plan.changes, request, payload, may_borrow);
}

Remedy find_remedy(const Plan& plan, const Failure& refusal, const Request& request, Payload& payload) {
  const auto body_with = [&](const dialect::Quirks& quirks) {
    dialect::Changes changes = plan.changes;
    changes.quirks = quirks;
    changes.adjustments = nullptr;
    return write_body(plan, changes, request, payload, false);
  };
  std::optional<Result<dialect::AuxiliaryCall>> sent;  // written again on first need
  const auto alters_request = [&](const dialect::Quirks& quirks) {
    const auto& before = sent ? *sent : sent.emplace(body_with(plan.changes.quirks));
    const auto after = body_with(quirks);
    return before && after && before->body != after->body;
  };
  if (auto correction =
          dialect::correction_for(refusal, payload.view, plan.changes, !plan.native, alters_request))
    return {.correction = correction};

  SchemaForms forms = plan.forms;
  if (refusal.kind == FailureKind::schema_rejected && forms.lower(refusal.detail, plan.changes.quirks))
    return {.plainer_forms = forms};
  return {};
}

}  // namespace backstop::gateway
