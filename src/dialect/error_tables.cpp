#include "dialect/error_tables.hpp"

#include <array>

namespace backstop::dialect {
namespace {

using enum FailureKind;

constexpr auto code_rows = std::to_array<ErrorCode>({
    {"tool_use_failed", malformed_call},
    {"json_validate_failed", invalid_json},
    {"output_parse_failed", invalid_json},

    {"content_filter", refusal},
    {"content_policy_violation", refusal},
    {"responsibleaipolicyviolation", refusal},
    {"cyber_policy", refusal},
    {"bio_policy", refusal},
    {"data_inspection_failed", refusal},
    {"datainspectionfailed", refusal},

    {"api_key_invalid", auth, About::key},
    {"invalid_api_key", auth, About::key},
    {"api_key_service_blocked", auth, About::key},
    {"api_key_ip_address_blocked", auth, About::key},
    {"api_key_http_referrer_blocked", auth, About::key},
    {"service_disabled", auth, About::key},
    {"consumer_suspended", auth, About::key},
    {"account_deactivated", auth, About::key},
    {"access_terminated", auth, About::key},
    {"organization_restricted", auth, About::key},

    {"insufficient_quota", quota, About::key},
    {"insufficient_balance", quota, About::key},
    {"credit_balance_exhausted", quota, About::key},
    {"organization_spend_limit_exceeded", quota, About::key},
    {"project_spend_limit_exceeded", quota, About::key},
    {"organization_usage_limit_exceeded", quota, About::key},
    {"enforced_spend_limit_reached", quota, About::key},
    {"usage_limit_reached", quota, About::key},
    {"billing_error", quota, About::key},
    {"billing_disabled", quota, About::key},
    {"billing_not_active", quota, About::key},
    {"billing_hard_limit_reached", quota, About::key},
    {"budget_exceeded", quota, About::key},
    {"exceeded_current_quota_error", quota, About::key},
    {"terminal_quota_exhausted", quota, About::key},
    {"personal-team-blocked:spending-limit", quota, About::key},
    {"arrearage", quota, About::key},
    {"allocationquota.freetieronly", quota, About::key},
    {"servicequotaexceededexception", quota},

    {"context_length_exceeded", context_length},
    {"context_window_exceeded", context_length},
    {"exceed_context_size_error", context_length},
    {"model_max_prompt_tokens_exceeded", context_length},
    {"tokens_limit_reached", context_length},
    {"max_prompt_tokens_exceeded", context_length},
    {"max_context_length_exceeded", context_length},
    {"model_context_window_exceeded", context_length},
    {"context_overflow", context_length},
    {"input_too_long", context_length},
    {"prompt_too_long", context_length},
    {"too_many_tokens", context_length},

    {"model_not_found", not_found},
    {"model_decommissioned", not_found},
    {"deploymentnotfound", not_found},
    {"invalid_model", not_found},

    {"invalid_json_schema", schema_rejected},
    {"invalid_function_parameters", schema_rejected},
});

// tests/dialect/error_texts_test.cpp has a real message for each row.
constexpr auto text_rows = std::to_array<ErrorText>({
    // These name a place in a schema, so the words around them may be the caller's.
    {"].parameters", schema_rejected},
    {"function.parameters", schema_rejected},
    {".input_schema", schema_rejected},
    {".inputschema", schema_rejected},
    {"format.schema", schema_rejected},
    {".response_schema", schema_rejected},
    {".response_json_schema", schema_rejected},
    {"invalid schema", schema_rejected},

    // These repeat a name from the request without quoting it.
    {"extra inputs are not permitted", bad_request},
    {"unrecognized request argument", bad_request},
    {"extraneous key", bad_request},
    {"tool call id was", bad_request},
    {"permission to access the file", bad_request},
    {"cachedcontent not found", bad_request},
    // OpenRouter's 404 for a setting that none of a model's hosts takes.
    {"no endpoints found that support the provided", bad_request},

    {"output limit was reached", truncated},
    {"error parsing tool call", malformed_call},
    {"output blocked by content filtering policy", filtered},
    {"flagged as potentially violating our usage policy", refusal},
    {"requires moderation", refusal},
    {"content was flagged for possible", refusal},
    {"content exists risk", refusal},

    // Larger than a whole minute's allowance, so that waiting never helps.
    {"request too large for", context_length},

    {"api key not valid", auth, About::key},
    {"api key expired", auth, About::key},
    {"incorrect api key", auth, About::key},
    {"api key was reported as leaked", auth, About::key},
    {"security token included in the request is", auth, About::key},
    {"organization has been disabled", auth, About::key},
    {"organization has been restricted", auth, About::key},
    {"insufficient permissions for this operation", auth},
    {"location is not supported", auth},
    {"organization policy constraint", auth},
    {"service agents are being provisioned", unavailable},
    {"function id*degraded", unavailable},

    {"requires more credits, or fewer", quota},
    {"prompt tokens limit exceeded", quota},
    {"credit balance is too low", quota, About::key},
    {"specified api usage limits", quota, About::key},
    {"credits are depleted", quota, About::key},
    {"exceeded its*spending cap", quota, About::key},
    {"used all available credits", quota, About::key},
    {"insufficient balance", quota, About::key},
    {"account is in good standing", quota, About::key},
    {"account*is suspended*spending limit", quota, About::key},
    {"key limit exceeded", quota, About::key},
    {"budget has been exceeded", quota, About::key},
    {"enable billing", quota, About::key},
    {"free-models-per-day", quota, About::key},
    {"exceeds the service quota", quota},
    {"quota exceeded*limit: 0,", quota},
    {"too many tokens per day", quota},

    {"maximum context length", context_length},
    {"maximum prompt length", context_length},
    {"maximum allowed input length", context_length},
    {"maximum model length", context_length},
    {"context_length_exceeded", context_length},
    {"context length exceeded", context_length},
    {"exceed*context window", context_length},
    {"exceed*context limit", context_length},
    {"exceed*context size", context_length},
    {"exceed*context length", context_length},
    {"context window exceeds", context_length},
    {"er than the*context length", context_length},
    {"configured context size", context_length},
    {"input token count*exceeds the maximum", context_length},
    {"input token count*only supports up to", context_length},
    {"input tokens exceed", context_length},
    {"input length*exceeds", context_length},
    {"prompt token count*exceeds", context_length},
    {"total*tokens*exceed", context_length},
    {"prompt is too long", context_length},
    {"prompt too long", context_length},
    {"prompt exceeds max", context_length},
    {"input is too long", context_length},
    {"reduce the length of the messages", context_length},
    {"range of input length", context_length},
    {"context length*only*tokens", context_length},
    {"input tokens*exceed*max", context_length},
    {"less than max_seq_len", context_length},
    {"too many tokens*size limit exceeded", context_length},
    {"token*must be less than the context length", context_length},
    {"length of all messages is too long", context_length},
    {"input validation error*must have less than*tokens", context_length},
    {"context_overflow", context_length},
    {"prompt 超长", context_length},
    {"上下文长度超", context_length},
    {"exceeded model token limit", context_length},
    {"more than max tokens allowed", context_length},
    {"input validation error*tokens + *must be <=", context_length},

    {"model identifier is invalid", not_found},
    {"is not a valid model", not_found},
    {"model not exist", not_found},
    {"supported api model names", not_found},
    {"with on-demand throughput", not_found},
    {"not allowed to use publisher model", not_found},

    {" schema ", schema_rejected},
    {"schemas contains too many", schema_rejected},
    {"too many strict tools", schema_rejected},
    {"grammar is too large", schema_rejected},
    {"grammar compilation", schema_rejected},
    {"constraint is too", schema_rejected},
    {"ref loops are only supported", schema_rejected},
    {"request contains an invalid argument", schema_rejected},
});

}  // namespace

std::span<const ErrorCode> error_codes() { return code_rows; }
std::span<const ErrorText> error_texts() { return text_rows; }

}  // namespace backstop::dialect
