#include <array>

#include "backstop/dialect/dialect.hpp"
#include "dialect/common/decoding.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

constexpr std::size_t longest_detail = 1000;

// An error in any provider's shape.
struct ReportedError {
  json::Value object;
  std::string message;
  std::string_view code;  // the most specific word it has
  std::string_view type;
  std::string evidence;  // all that it says, in lower case
};

void collect_evidence(json::Value value, std::string& evidence) {
  constexpr std::size_t most_evidence = 8192;
  // A model's own words must not decide the kind.
  if (evidence.size() > most_evidence ||
      is_one_of(value.key(), {"failed_generation", "input", "flagged_input"})) {
    return;
  }
  if (value.is_string()) evidence.append(to_lower(value.str().substr(0, most_evidence))) += '\n';
  for (const json::Value child : value) collect_evidence(child, evidence);
}

ReportedError read_error(json::Value body) {
  if (body.is_array()) body = body.at(0);
  ReportedError error{.object = body["error"].is_object() ? body["error"] : body};
  const json::Value object = error.object;
  for (const json::Value text :
       {object["message"], object["Message"], body["error"], object["detail"], object}) {
    if (!text) continue;
    error.message = text.is_string() ? text.str() : text.raw();
    break;
  }
  if (const std::string_view upstream = object["metadata"]["raw"].str(); !upstream.empty()) {
    error.message.append(": ").append(upstream);
  }
  error.type = first_known(object["status"].str(), first_known(object["type"].str(), object["__type"].str()));
  error.code = first_known(object["code"].str(), error.type);
  collect_evidence(object, error.evidence);
  return error;
}

struct KindRule {
  FailureKind kind;
  std::string_view says;
  std::string_view and_says = {};
};

// What a 4xx says outranks its status. The first match counts.
constexpr auto kind_rules = std::to_array<KindRule>({
    {FailureKind::malformed_call, "tool_use_failed"},
    {FailureKind::invalid_json, "json_validate_failed"},
    {FailureKind::invalid_json, "output_parse_failed"},
    {FailureKind::truncated, "output limit was reached"},
    {FailureKind::refusal, "responsibleaipolicyviolation"},
    {FailureKind::refusal, "content_filter\n"},
    {FailureKind::refusal, "content_policy_violation"},
    {FailureKind::refusal, "invalid_prompt", "polic"},
    {FailureKind::refusal, "_policy\n"},
    {FailureKind::refusal, "requires moderation"},
    {FailureKind::filtered, "output blocked by content filtering policy"},

    {FailureKind::auth, "api_key_invalid"},
    {FailureKind::auth, "invalid_api_key"},
    {FailureKind::auth, "api key not valid"},
    {FailureKind::auth, "api key expired"},
    {FailureKind::auth, "incorrect api key"},
    {FailureKind::auth, "location is not supported"},

    // Larger than a whole minute's allowance, so that waiting never helps.
    {FailureKind::context_length, "request too large for"},
    {FailureKind::quota, "insufficient_quota"},
    {FailureKind::quota, "credit_balance_exhausted"},
    {FailureKind::quota, "spend_limit"},
    {FailureKind::quota, "usage_limit_exceeded"},
    {FailureKind::quota, "billing_"},
    {FailureKind::quota, "credit balance is too low"},
    {FailureKind::quota, "specified api usage limits"},
    {FailureKind::quota, "credits are depleted"},
    {FailureKind::quota, "servicequotaexceeded"},
    {FailureKind::quota, "exceeds the service quota"},
    {FailureKind::quota, "failed_precondition", "billing"},
    {FailureKind::quota, "resource_exhausted", "perday"},
    {FailureKind::quota, "resource_exhausted", "limit: 0"},

    {FailureKind::context_length, "context_length_exceeded"},
    {FailureKind::context_length, "maximum context length"},
    {FailureKind::context_length, "maximum prompt length"},
    {FailureKind::context_length, "exceeds the context window"},
    {FailureKind::context_length, "exceed context limit"},
    {FailureKind::context_length, "input token count", "exceeds the maximum"},
    {FailureKind::context_length, "input token count", "only supports up to"},
    {FailureKind::context_length, "prompt is too long"},
    {FailureKind::context_length, "prompt too long"},
    {FailureKind::context_length, "input is too long"},
    {FailureKind::context_length, "reduce the length of the messages"},
    {FailureKind::context_length, "exceed_context_size_error"},
    {FailureKind::context_length, "exceeds the available context size"},

    {FailureKind::not_found, "model_not_found"},
    {FailureKind::not_found, "deploymentnotfound"},
    {FailureKind::not_found, "invalid_model"},
    {FailureKind::not_found, "model identifier is invalid"},
    {FailureKind::not_found, "is not a valid model"},
    {FailureKind::not_found, "model not exist"},
    {FailureKind::not_found, "supported api model names"},
    {FailureKind::not_found, "with on-demand throughput"},
    {FailureKind::not_found, "model_decommissioned"},
});

bool blames_schema(std::string_view evidence) {
  // Gemini's refusal to combine the two is no fault of the schema.
  if (contains(evidence, "function calling with a response mime type")) return false;
  if (contains_any(evidence, {"invalid schema",
                              "invalid_json_schema",
                              "invalid json schema",
                              "invalid_function_parameters",
                              "json schema is invalid",
                              "json schema conversion",
                              "response_schema",
                              "responseschema",
                              "response_json_schema",
                              "responsejsonschema",
                              "parameters_json_schema",
                              "parametersjsonschema",
                              "].parameters",
                              "format.schema",
                              "input_schema",
                              "inputschema",
                              "jsonschema.schema",
                              "schema is too complex",
                              "schemas contains too many",
                              "too many optional parameters",
                              "too many strict tools",
                              "grammar is too large",
                              "grammar compilation",
                              "not supported by xgrammar",
                              "too many states for serving",
                              "should be non-empty for object type",
                              "only 'enum' and 'date-time' are supported",
                              "when using any_of",
                              "didn't specify the schema type field",
                              "proto field is not repeating",
                              "'additionalproperties'",
                              "'required' is required to be supplied",
                              "'oneof' is not permitted",
                              "schema must have a 'type' key",
                              "levels of nesting exceeds",
                              "does not support oneof, allof, or anyof",
                              "request contains an invalid argument"})) {
    return true;
  }
  return contains(evidence, "unknown name") &&
         contains_any(evidence, {"\"$", "\"const\"", "\"additionalproperties\"", "\"exclusivem",
                                 "\"multipleof\"", "\"prefixitems\"", "\"uniqueitems\"", "\"propertynames\"",
                                 "\"examples\"", "\"patternproperties\"", ".properties["});
}

FailureKind kind_of(int status, std::string_view evidence) {
  // Flex capacity at Groq, a cancelled call at Google and a model's fault at Bedrock are the server's doing.
  if (status >= 500 || status < 400 || status == 408 || status == 409 || status == 424 || status >= 498) {
    return FailureKind::unavailable;
  }
  if (status == 401) return contains(evidence, "insufficient_quota") ? FailureKind::quota : FailureKind::auth;
  for (const KindRule& rule : kind_rules) {
    if (contains(evidence, rule.says) && contains(evidence, rule.and_says)) return rule.kind;
  }
  if (status == 402) return FailureKind::quota;
  if (status == 403 || status == 407) return FailureKind::auth;
  if (status == 404 || status == 410) return FailureKind::not_found;
  if (status == 429) return FailureKind::rate_limited;
  return blames_schema(evidence) ? FailureKind::schema_rejected : FailureKind::bad_request;
}

Failure failure_of(int status, const ReportedError& error) {
  constexpr std::size_t longest_word = 100;
  Failure failure{.kind = kind_of(status, error.evidence),
                  .detail = excerpt(error.message, longest_detail),
                  .status = status,
                  .code = excerpt(error.code, longest_word),
                  .param = excerpt(error.object["param"].str(), longest_word)};
  for (const json::Value detail : error.object["details"]) {
    if (const json::Value delay = detail["retryDelay"]) failure.retry_after = parse_duration(delay.str());
  }
  if (failure.detail.empty()) failure.detail = "the provider answered with status " + std::to_string(status);
  return failure;
}

// The status that an error inside a 200 would have had outside.
int implied_status(const ReportedError& error) {
  for (const json::Value number :
       {error.object["code"], error.object["status_code"], error.object["status"]}) {
    const auto status = number.is_string() ? parse_integer(number.str()) : number.integer();
    if (status && *status >= 400 && *status < 600) return static_cast<int>(*status);
  }
  const std::string words = to_lower(concat({error.code, " ", error.type}));
  if (contains_any(words, {"rate_limit", "slow_down", "too_many_requests", "resource_exhausted", "throttling",
                           "modelnotready", "insufficient_quota"})) {
    return 429;
  }
  if (contains_any(words, {"authentication", "unauthenticated"})) return 401;
  if (contains_any(words, {"permission", "accessdenied"})) return 403;
  if (contains_any(words, {"overloaded", "unavailable"})) return 503;
  if (contains_any(words, {"server", "api_error", "internal", "timeout"})) return 500;
  return 400;
}

}  // namespace

Failure classify_error(int status, std::string_view body) {
  json::Document document;
  if (const auto root = document.parse(body)) return failure_of(status, read_error(*root));
  const std::string text = excerpt(trim(body), longest_detail);
  // A web page from a proxy on the way says nothing that its status does not.
  if (text.starts_with('<')) return failure_of(status, {});
  return failure_of(status, {.message = text, .evidence = to_lower(text)});
}

Failure failure_inside(json::Value carrier) {
  const ReportedError error = read_error(carrier);
  Failure failure = failure_of(implied_status(error), error);
  // The provider took the request when it sent its 200, so the request is not what is wrong.
  if (failure.kind == FailureKind::bad_request) {
    failure.kind = FailureKind::unavailable;
    failure.status = 0;
  }
  return failure;
}

}  // namespace backstop::dialect
