#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

using Kind = FailureKind;

std::string error_with(std::string_view message, std::string_view more = {}) {
  return std::string(R"({"error":{"message":")").append(message).append("\"").append(more).append("}}");
}

TEST(ClassifyError, KnowsEachProvidersWayOfSayingIt) {
  const std::string google_429 = R"(,"code":429,"status":"RESOURCE_EXHAUSTED")";
  const auto quota = [&](const std::string& id) {
    return google_429 + R"(,"details":[{"violations":[{"quotaId":")" + id + "\"}]}]";
  };
  const std::vector<std::tuple<int, std::string, Kind>> cases{
      {400, error_with("Bad role"), Kind::bad_request},
      {413, error_with("Big", R"(,"type":"request_too_large")"), Kind::bad_request},
      {422, R"({"detail":[{"msg":"wrong","input":"prompt is too long"}]})", Kind::bad_request},
      {401, "nope", Kind::auth},
      {403, R"({"Message":"denied"})", Kind::auth},
      {400, "[" + error_with("Bad key", R"(,"details":[{"reason":"API_KEY_INVALID"}])") + "]", Kind::auth},
      {404, "<html>Not found</html>", Kind::not_found},
      {400, error_with("No", R"(,"code":"model_not_found")"), Kind::not_found},
      {400, R"({"message":"The provided model identifier is invalid."})", Kind::not_found},
      {429, error_with("Slow", R"(,"code":"slow_down")"), Kind::rate_limited},
      {429,
       error_with("You exceeded your current quota, check your billing details", quota("RequestsPerMinute")),
       Kind::rate_limited},
      {429, error_with("You exceeded your current quota", quota("RequestsPerDayPerProject")), Kind::quota},
      {429, error_with("Quota exceeded, limit: 0, model: x", google_429), Kind::quota},
      {429, error_with("Resource exhausted. Please try again later.", google_429), Kind::rate_limited},
      {429, error_with("Your prepayment credits are depleted."), Kind::quota},
      {429, error_with("No", R"(,"type":"insufficient_quota")"), Kind::quota},
      {429, error_with("No", R"(,"code":"project_spend_limit_exceeded")"), Kind::quota},
      {429, error_with("No", R"(,"details":{"error_code":"enforced_spend_limit_reached"})"), Kind::quota},
      {429, error_with("Request too large for gpt-4o on tokens per min"), Kind::context_length},
      {402, error_with("Insufficient Balance"), Kind::quota},
      {400, error_with("Your credit balance is too low to access the API."), Kind::quota},
      {400, error_with("You have reached your specified API usage limits."), Kind::quota},
      {400, error_with("Please enable billing.", R"(,"status":"FAILED_PRECONDITION")"), Kind::quota},
      {408, "", Kind::unavailable},
      {424, R"({"message":"model error"})", Kind::unavailable},
      {498, error_with("flex"), Kind::unavailable},
      {499, error_with("cancelled"), Kind::unavailable},
      {502, "\xff\xfe junk", Kind::unavailable},
      {529, error_with("Overloaded"), Kind::unavailable},
      {302, "", Kind::unavailable},
      {400, error_with("Filtered", R"(,"code":"content_filter")"), Kind::refusal},
      {400, error_with("Bad call", R"(,"code":"tool_use_failed")"), Kind::malformed_call},
      {400, error_with("Bad JSON", R"(,"code":"json_validate_failed","failed_generation":"tool_use_failed")"),
       Kind::invalid_json},
      {400, error_with("Could not finish because max_tokens or model output limit was reached."),
       Kind::truncated},
      {400, error_with("This model's maximum context length is 8192 tokens."), Kind::context_length},
      {400, error_with("The input token count (9) exceeds the maximum number"), Kind::context_length},
      {400, error_with("prompt is too long: 9 tokens > 8 maximum"), Kind::context_length},
      {400, R"({"message":"Input is too long for requested model."})", Kind::context_length},
      {400, R"({"error":"prompt too long"})", Kind::context_length},
      {400, error_with("Invalid schema for function 'f': 'oneOf' is not permitted"), Kind::schema_rejected},
      {400, error_with(R"(Unknown name \"const\" at 'x': Cannot find field.)"), Kind::schema_rejected},
      {400, error_with(R"(Unknown name \"colour\" at 'generation_config': Cannot find field.)"),
       Kind::bad_request},
      {400, error_with("The schema produces too many states for serving."), Kind::schema_rejected},
      {400, error_with("Request contains an invalid argument."), Kind::schema_rejected},
      {400, error_with("output_config.format.schema: property 'maxItems' is not supported"),
       Kind::schema_rejected},
      {400, error_with("The compiled grammar is too large"), Kind::schema_rejected},
      {400,
       error_with("Provider returned error", R"(,"metadata":{"raw":"Invalid schema for response_format"})"),
       Kind::schema_rejected},
  };
  for (const auto& [status, body, kind] : cases) {
    const Failure failure = classify_error(status, body);
    EXPECT_EQ(name_of(failure.kind), name_of(kind)) << body;
    EXPECT_EQ(failure.status, status);
    EXPECT_FALSE(failure.detail.empty());
  }
}

TEST(ClassifyError, KeepsCodeParameterDelayAndABoundedMessage) {
  const Failure failure = classify_error(
      429,
      error_with(std::string(5000, 'x'), R"(,"code":"c","param":"p","details":[{"retryDelay":"2.5s"}])"));
  EXPECT_EQ(failure.code, "c");
  EXPECT_EQ(failure.param, "p");
  EXPECT_EQ(failure.retry_after, std::chrono::milliseconds(2500));
  EXPECT_LT(failure.detail.size(), 1100U);
}

TEST(WriteError, EveryDialectNamesTheKindAndListsTheAttempts) {
  const ErrorReply error{422, "loop", "It \"looped\".", "", R"([{"kind":"loop"}])"};
  for (const Id id : caller_ids) {
    const std::string body = caller_dialect(id).write_error(error);
    EXPECT_EQ(json_at(body, "error/message"), R"("It \"looped\".")");
    EXPECT_EQ(json_at(body, "error/attempts"), error.attempts);
    EXPECT_EQ(json_at(body, id == Id::gemini ? "error/details/0/reason" : "error/code"), "\"loop\"");
  }
}

TEST(KnownQuirks, DependOnVendorAndModel) {
  EXPECT_TRUE(known_quirks("ollama", "qwen3").legacy_max_tokens);
  EXPECT_FALSE(known_quirks("compatible", "gpt-4.1-mini").legacy_max_tokens);
  EXPECT_TRUE(known_quirks("azure", "gpt-5-mini").no_sampling);
  EXPECT_EQ(known_quirks("vertex", "gemini-2.0-flash").max_output_tokens, 8192);
  EXPECT_TRUE(known_quirks("gemini", "gemini-3-pro").needs_call_signatures);
  EXPECT_FALSE(known_quirks("gemini", "gemini-2.5-pro").needs_call_signatures);
  EXPECT_TRUE(known_quirks("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0").reasons_by_budget);
  EXPECT_FALSE(known_quirks("openrouter", "us.anthropic.claude-sonnet-4-5-20250929-v1:0").claude);
  EXPECT_EQ(known_quirks("openai", "unheard-of"), Quirks{});
}

std::optional<Correction> corrected(std::string_view message, const Changes& sent, bool translated = false,
                                    int status = 400) {
  const Call call(Id::openai_chat, R"({"messages":[{}],"tools":[{"type":"function","function":{"name":"f"}}],
      "response_format":{"type":"json_schema","json_schema":{"schema":{}}}})");
  return correction_for(classify_error(status, error_with(message)), call.view, sent, translated,
                        [](const Quirks&) { return true; });
}

const Changes our_limit{.max_tokens = 16384, .limit_is_ours = true};

TEST(Corrections, LearnTheMostThatAModelWrites) {
  for (const char* message : {"max_tokens is too large: 16384. This model supports at most 8192 completion "
                              "tokens, you provided 16384.",
                              "max_tokens: 16384 > 8192, which is the maximum allowed number of output "
                              "tokens for claude-3-5-haiku-20241022",
                              "it has a maxOutputTokens value of 16384 but the supported range is from 1 "
                              "(inclusive) to 8193 (exclusive)",
                              "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
                              "The maximum tokens you requested exceeds the model limit of 8,192."}) {
    const auto correction = corrected(message, our_limit);
    ASSERT_TRUE(correction) << message;
    EXPECT_EQ(correction->quirks.max_output_tokens, 8192) << message;
    EXPECT_TRUE(correction->remember);
  }
}

TEST(Corrections, ForgetALimitThatOnlyOverflowedThisRequest) {
  const auto context = corrected(
      "maximum context length is 4096 tokens (9 in the messages, 16384 in the completion)", our_limit);
  const auto minute =
      corrected("Request too large for llama on tokens per minute: Limit 6000", our_limit, false, 413);
  for (const auto& correction : {context, minute}) {
    ASSERT_TRUE(correction);
    EXPECT_TRUE(correction->quirks.omit_default_limit && !correction->remember);
  }
  const auto sum =
      corrected("input length and `max_tokens` exceed context limit: 190000 + 16384 > 200000", our_limit);
  ASSERT_TRUE(sum);
  EXPECT_EQ(sum->quirks.max_output_tokens, 10000);
  EXPECT_FALSE(sum->remember);
  EXPECT_FALSE(corrected("prompt is too long: 300000 tokens > 200000 maximum", our_limit));
}

TEST(Corrections, LeaveOutWhatWasRefusedAndOnlyOnce) {
  const std::vector<std::pair<std::string, bool Quirks::*>> cases{
      {"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", &Quirks::rename_limit},
      {"Unrecognized request argument supplied: max_completion_tokens", &Quirks::legacy_max_tokens},
      {"Unknown parameter: 'stream_options'.", &Quirks::no_stream_options},
      {"Your organization must be verified to stream this model.", &Quirks::cannot_stream},
      {"response_format does not support streaming", &Quirks::cannot_stream_structured},
      {"This response_format type is unavailable now", &Quirks::no_response_schema},
      {"Function calling with a response mime type: 'application/json' is unsupported",
       &Quirks::no_schema_with_tools},
      {"Unsupported parameter: 'temperature' is not supported with this model.", &Quirks::no_sampling},
      {"Function tools with reasoning_effort are not supported", &Quirks::no_reasoning_with_tools},
      {"Unrecognized request argument supplied: reasoning_effort", &Quirks::no_reasoning},
      {R"(Unknown name \"id\" at 'contents[1].parts[0].function_call')", &Quirks::no_call_ids},
      {"Corrupted thought signature.", &Quirks::no_signatures},
  };
  for (const auto& [message, flag] : cases) {
    Changes sent{.stream = true};
    const auto correction = corrected(message, sent, true);
    ASSERT_TRUE(correction) << message;
    EXPECT_TRUE(correction->quirks.*flag) << message;
    sent.quirks = correction->quirks;
    const auto again = corrected(message, sent, true);
    EXPECT_TRUE(!again || again->quirks != sent.quirks) << message;
  }
}

TEST(Corrections, DoNotTouchWhatTheCallerChose) {
  EXPECT_FALSE(corrected("Unsupported parameter: 'temperature' is not supported with this model.", {}));
  EXPECT_FALSE(corrected("temperature: range: 0..1", {}, true));
  EXPECT_FALSE(corrected("max_tokens is too large: at most 8192", {}));
}

}  // namespace
}  // namespace backstop::dialect
