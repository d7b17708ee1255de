// From a provider's refusal to a form of the request that it takes. The rows of these tables have
// samples in corrections_test.cpp. The phrases are for Complaint::says.
#include <array>

#include "backstop/dialect/dialect.hpp"
#include "dialect/common/words.hpp"
#include "dialect/corrections/refusal.hpp"

namespace backstop::dialect {
namespace {

constexpr std::string_view refuses =
    "unsupported*|not support*|doesn't support|unknown*|unrecognized|not allowed|not permitted|"
    "extra_forbidden|unavailable|not enabled|deprecated|cannot|unexpected|not available|not implemented";
constexpr std::string_view format_names =
    "response_format|json_schema|json mode|response mime type|output format|output_format|"
    "output_config.format|outputconfig|structured output*|controlled generation|text.format";
constexpr std::string_view call_id_names = "].id|tool_call_id|call_id|tool_use.id|tool call id*|tool_use_id";

// A refusal that is mended by setting quirks.
struct Rule {
  std::string_view says;
  std::string_view and_says = {};
  std::array<bool Quirks::*, 3> set = {};
  bool about_model = false;  // and not about this one history
};

// What was refused here may be another provider's doing or the caller's, but no content is lost in the
// mending.
constexpr auto history_rules = std::to_array<Rule>({
    {.says = "reasoning_content",
     .and_says = "missing|must be passed",
     .set = {&Quirks::needs_reasoning_content, &Quirks::no_bare_calls},
     .about_model = true},
    {.says = "enable_thinking",
     .and_says = "must be set to false|必须设置为",
     .set = {&Quirks::thinks_only_in_streams}},
    {.says = "missing a thought_signature", .set = {&Quirks::needs_call_signatures}, .about_model = true},
    {.says = "reasoning_content|reasoning_details|extra_content",
     .and_says = refuses,
     .set = {&Quirks::no_signatures}},
    {.says = "thought signature|signature is not valid|invalid 'signature'|bound to a different conversation|"
             "invalid_encrypted_content|of type 'reasoning'|thinking.signature|thinking block must contain",
     .set = {&Quirks::no_signatures}},
    {.says = "reasoning input is not enabled", .set = {&Quirks::no_signatures, &Quirks::rewrite_history}},
    {.says = "must have a text parameter|text block must be included",
     .set = {&Quirks::no_bare_files, &Quirks::rewrite_history},
     .about_model = true},
    {.says = "with a length of 9", .set = {&Quirks::short_call_ids}, .about_model = true},
    {.says = call_id_names,
     .and_says = "too long|maximum length",
     .set = {&Quirks::only_portable_call_ids},
     .about_model = true},
    {.says = "surrogate*", .set = {&Quirks::whole_characters}},
    {.says = "unknown name 'id'",
     .set = {&Quirks::no_call_ids, &Quirks::rewrite_history},
     .about_model = true},
    {.says = "does not support 'system'|support system messages|developer instruction is not enabled|system "
             "role not supported",
     .set = {&Quirks::no_system_text, &Quirks::rewrite_history},
     .about_model = true},
    {.says = "prefill|must end with a user|ending with a model turn|expected last role",
     .set = {&Quirks::no_prefill, &Quirks::rewrite_history},
     .about_model = true},
    {.says = "unexpected role|must alternate|successive user or assistant|first message must",
     .set = {&Quirks::strict_roles, &Quirks::rewrite_history}},
    {.says = "content",
     .and_says = "got null|missing field|must not be null|field required|is a required property",
     .set = {&Quirks::no_null_content, &Quirks::rewrite_history}},
    // Calls and results that do not pair up.
    {.says =
         "corresponding 'tool_use'|corresponding 'tool_result'|must be a response to a prece*|must be "
         "followed by tool messages|"
         "no tool call found|no tool output found|function response turn comes|function call turn comes|"
         "number of function response parts|number of function calls and responses|must have a single result",
     .set = {&Quirks::rewrite_history}},
    {.says = call_id_names,
     .and_says = "should match pattern|too long|duplicate|not found",
     .set = {&Quirks::rewrite_history}},
    // Python's words for arguments in the history that it cannot parse.
    {.says = "expecting value: line|unterminated string starting at|' delimiter: line|expecting property "
             "name|extra data: line",
     .set = {&Quirks::rewrite_history}},
    // System text in the wrong place or under the wrong role.
    {.says = "system message*|system prompt|system role",
     .and_says = "beginning|first|only one|multiple|at most one",
     .set = {&Quirks::rewrite_history}},
    {.says = "developer|system", .and_says = "role|is not one of", .set = {&Quirks::rewrite_history}},
    // MiniMax says this of a misplaced system message, and some of its models of any.
    {.says = "invalid message role: system", .set = {&Quirks::no_system_text, &Quirks::rewrite_history}},
    // An item of Responses with the id that another host gave it.
    {.says = "expected an id that", .set = {&Quirks::rewrite_history}},
    // Content in a form that the host does not take.
    {.says = "media type|media_type",
     .and_says = "appears to be|does not match|input should be",
     .set = {&Quirks::rewrite_history}},
    {.says = "blocks must be non-empty|blocks must contain non-whitespace|must have non-empty content|must "
             "not be empty|"
             "either content or tool_calls|cannot end with trailing whitespace|content cannot be "
             "empty|'tool_use' ids must be unique|tool_calls': empty array",
     .set = {&Quirks::rewrite_history}},
    {.says = "content",
     .and_says = "must be a string|expected a string|valid string|only allowed for messages with role",
     .set = {&Quirks::rewrite_history}},
    {.says = "image urls are only allowed", .set = {&Quirks::rewrite_history}},
    {.says = "arguments|tool_use.input",
     .and_says = "json|valid dictionary",
     .set = {&Quirks::rewrite_history}},
    {.says = "messages*",
     .and_says = ".name|'name'|refusal|annotations|audio|function_call|provider_specific_fields|index|'"
                 "reasoning'|.reasoning|parsed",
     .set = {&Quirks::rewrite_history}},
});

// These can be worded like a refused schema.
constexpr auto tool_rules = std::to_array<Rule>({
    {.says = "tool names must be unique|duplicate function declaration|duplicate tool name*|is duplicated",
     .set = {&Quirks::plain_declarations}},
    {.says = "function.description|].description",
     .and_says = "too long",
     .set = {&Quirks::plain_declarations},
     .about_model = true},
    {.says = "parameters",
     .and_says = "field required|missing field|is empty",
     .set = {&Quirks::plain_declarations}},
    {.says = "property keys should match|invalid parameter name|invalid property name|parameter name must",
     .set = {&Quirks::plain_parameter_names}},
    {.says = "invalid function name|function name was|function name is invalid",
     .set = {&Quirks::plain_tool_names}},
    {.says = ".name|function name|tool name",
     .and_says = "pattern|too long|at most|maximum length|length less than|must be a-z|characters",
     .set = {&Quirks::plain_tool_names}},
    {.says = "tool type*|].type|type:'function'|type' of tool|tools.*|tools[",
     .and_says = "unknown*|unsupported|not supported|invalid value|are supported|must be 'function'|does not "
                 "match any of the expected tags|should be 'function'",
     .set = {&Quirks::only_function_tools}},
});

template <class Rules>
std::optional<Correction> by_rules(const Rules& rules, const Refusal& refusal, const AltersRequest& alters) {
  for (const Rule& rule : rules) {
    if (!refusal.complaint.says(rule.says)) continue;
    if (!rule.and_says.empty() && !refusal.complaint.says(rule.and_says)) continue;
    Quirks quirks = refusal.sent.quirks;
    for (const auto flag : rule.set) {
      if (flag != nullptr) quirks.*flag = true;
    }
    if (quirks == refusal.sent.quirks || !alters(quirks)) continue;
    return Correction{quirks, rule.about_model && refusal.translated};
  }
  return std::nullopt;
}

std::optional<Correction> without_stream(const Refusal& refusal) {
  const Complaint& complaint = refusal.complaint;
  const Failure& failure = refusal.failure;
  const RequestView& request = refusal.request;
  if (!refusal.sent.stream) return std::nullopt;
  Quirks quirks = refusal.sent.quirks;
  const bool is_refusal = failure.kind == FailureKind::bad_request;
  if (is_refusal && complaint.says("stream_options|include_usage") && !quirks.no_stream_options) {
    quirks.no_stream_options = true;
    const bool is_ours = refusal.translated || !request.body["stream_options"];
    return is_ours || !refusal.chosen ? std::optional(Correction{quirks, is_ours}) : std::nullopt;
  }
  const bool names_stream = complaint.says("stream|streaming|streamed|non-stream*");
  const bool refuses_stream = is_refusal && names_stream &&
                              (failure.param == "stream" || complaint.says(refuses) ||
                               complaint.says("must be verified|must be false|disabled|non-stream*"));
  // Bedrock answers 403 where the role may only call without a stream.
  const bool may_not_stream =
      failure.kind == FailureKind::auth && complaint.says("invokemodelwithresponsestream");
  const bool has_no_stream = failure.status == 501 && names_stream;
  if (!refuses_stream && !may_not_stream && !has_no_stream) return std::nullopt;
  if (complaint.says(format_names) && request.structured()) {
    quirks.cannot_stream_structured = true;
  } else {
    quirks.cannot_stream = true;
  }
  return Correction{quirks, !request.stream};
}

// A whole reply is then put together from the stream.
std::optional<Correction> with_stream(const Refusal& refusal) {
  if (refusal.sent.stream || !refusal.request.watchable ||
      !refusal.complaint.says("only support stream mode|stream must be set to true")) {
    return std::nullopt;
  }
  Quirks quirks = refusal.sent.quirks;
  quirks.must_stream = true;
  return Correction{quirks, false};
}

// The schema is then asked for in words, and enforced all the same.
std::optional<Correction> without_format(const Refusal& refusal) {
  const Complaint& complaint = refusal.complaint;
  const RequestView& request = refusal.request;
  if (request.format == Format::text || !complaint.says(format_names) || !complaint.says(refuses))
    return std::nullopt;
  Quirks quirks = refusal.sent.quirks;
  const bool blames_member =
      complaint.says("unknown parameter: 'response_format.|unknown parameter: 'text.format.");
  if ((!request.tools.empty() || request.has_other_tools) &&
      complaint.says("function call*|tool*|tool/function*")) {
    quirks.no_schema_with_tools = true;
    if (request.tools.empty()) quirks.no_response_schema = quirks.no_json_mode = true;
  } else if (!blames_member && !complaint.says("invalid schema|.schema|xgrammar")) {
    quirks.no_json_mode = quirks.no_response_schema || request.format == Format::json;
    quirks.no_response_schema = true;
  }
  // Anything less plain may be about this one schema.
  const bool about_model = quirks.no_schema_with_tools != refusal.sent.quirks.no_schema_with_tools ||
                           complaint.says("this model|the model|unavailable|not enabled");
  return Correction{quirks, refusal.translated && about_model};
}

// Pydantic names every unknown field at once, so they need not cost a call each.
Correction with_other_unknown_fields(const Correction& first, const Refusal& refusal,
                                     const AltersRequest& alters) {
  if (!refusal.complaint.says("extra_forbidden")) return first;
  Changes corrected = refusal.sent;
  corrected.quirks = first.quirks;
  const auto more = without_setting(
      {refusal.failure, refusal.complaint, refusal.request, corrected, refusal.translated, refusal.chosen},
      alters);
  return more ? Correction{more->quirks, first.remember && more->remember} : first;
}

bool has_later_system_message(json::Value request) {
  bool is_later = false;
  return std::ranges::any_of(request["messages"], [&](json::Value message) {
    return std::exchange(is_later, true) && is_one_of(message["role"].str(), {"system", "developer"});
  });
}

// Some hosts say no more than that the request is invalid. If it has a fault that hosts are known to refuse,
// that is the likely cause.
std::optional<Correction> with_known_faults_mended(const Refusal& refusal, const AltersRequest& alters) {
  if (refusal.translated) return std::nullopt;
  Quirks quirks = refusal.sent.quirks;
  quirks.whole_characters = true;
  quirks.plain_tool_names = true;
  const auto conversation = caller_dialect(refusal.request.dialect).read_conversation(refusal.request);
  // Not where it names a field that it does not know: that may be a typo, and would be dropped unread.
  const bool names_a_field = refusal.complaint.says("unknown*|unrecognized|extra|additional|unexpected");
  const bool blames_history = refusal.complaint.says("messages|role|contents") && !refusal.chosen;
  const bool is_suspect =
      !names_a_field && (blames_history || has_later_system_message(refusal.request.body));
  quirks.rewrite_history |= conversation && (conversation->mended || is_suspect);
  return alters(quirks) ? std::optional(Correction{quirks, false}) : std::nullopt;
}

}  // namespace

std::optional<Correction> correction_for(const Failure& failure, const RequestView& request,
                                         const Changes& sent, bool translated,
                                         const AltersRequest& alters_request) {
  if (failure.status == 0) return std::nullopt;
  const Refusal refusal{.failure = failure,
                        .complaint = Complaint(failure),
                        .request = request,
                        .sent = sent,
                        .translated = translated,
                        .chosen = is_model_named(request.model, sent.model)};
  const auto is_news = [&](const std::optional<Correction>& found) {
    return found && found->quirks != sent.quirks;
  };
  const bool is_bad_request = failure.kind == FailureKind::bad_request;
  if (auto found = without_stream(refusal); is_news(found)) return found;
  if (auto found = corrected_limit(refusal); is_news(found)) {
    return with_other_unknown_fields(*found, refusal, alters_request);
  }
  if (is_bad_request || failure.kind == FailureKind::schema_rejected) {
    if (auto found = by_rules(tool_rules, refusal, alters_request)) return found;
  }
  // A server whose chat template refuses a history says so with a 500.
  if (is_bad_request || failure.status == 500) {
    if (auto found = by_rules(history_rules, refusal, alters_request)) return found;
  }
  if (is_bad_request) {
    if (auto found = with_stream(refusal); is_news(found)) return found;
    if (auto found = without_format(refusal); is_news(found)) return found;
    if (auto found = without_setting(refusal, alters_request)) return found;
  }
  const bool is_vague = failure.kind == FailureKind::schema_rejected &&
                        refusal.complaint.says("request contains an invalid argument");
  return is_bad_request || is_vague ? with_known_faults_mended(refusal, alters_request) : std::nullopt;
}

}  // namespace backstop::dialect
