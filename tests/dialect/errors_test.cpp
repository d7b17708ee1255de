#include "backstop/dialect/errors.hpp"

#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

using Kind = FailureKind;

std::string error_with(std::string_view message, std::string_view more = {}) {
  return std::string(R"({"error":{"message":")").append(message).append("\"").append(more).append("}}");
}

TEST(ClassifyError, GoesByStatusCodeAndTypeBeforeAnyText) {
  const auto quota = [&](const std::string& id) {
    return R"(,"status":"RESOURCE_EXHAUSTED","details":[{"violations":[{"quotaId":")" + id + "\"}]}]";
  };
  const std::vector<std::tuple<int, std::string, Kind>> cases{
      {400, error_with("Bad role"), Kind::bad_request},
      {413, error_with("Big", R"(,"type":"request_too_large")"), Kind::bad_request},
      {401, "nope", Kind::auth},
      {403, R"({"Message":"denied"})", Kind::auth},
      {400, "[" + error_with("Bad key", R"(,"details":[{"reason":"API_KEY_INVALID"}])") + "]", Kind::auth},
      {404, "<html>Not found</html>", Kind::not_found},
      {400, error_with("No", R"(,"code":"model_not_found")"), Kind::not_found},
      {429, error_with("Slow", R"(,"code":"slow_down")"), Kind::rate_limited},
      {429, error_with("Check your plan and billing details", quota("RequestsPerMinute")),
       Kind::rate_limited},
      {429, error_with("You exceeded your current quota", quota("RequestsPerDayPerProject")), Kind::quota},
      {429, error_with("Too many tokens, please wait before trying again."), Kind::rate_limited},
      {429, error_with("Total tokens exceed the limit for this minute"), Kind::rate_limited},
      {429, error_with("No", R"(,"type":"insufficient_quota")"), Kind::quota},
      {429, error_with("No", R"(,"details":{"error_code":"enforced_spend_limit_reached"})"), Kind::quota},
      {402, "", Kind::quota},
      {408, "", Kind::unavailable},
      {424, R"({"message":"model error"})", Kind::unavailable},
      {498, error_with("flex"), Kind::unavailable},
      {502, "\xff\xfe junk", Kind::unavailable},
      {500, error_with("Insufficient balance service is down"), Kind::unavailable},
      {302, "", Kind::unavailable},
      {400, error_with("Filtered", R"(,"code":"content_filter")"), Kind::refusal},
      {400, error_with("prompt is too long", R"(,"code":"tool_use_failed")"), Kind::malformed_call},
      {400, error_with("Bad JSON", R"(,"code":"json_validate_failed","failed_generation":"tool_use_failed")"),
       Kind::invalid_json},
      {400,
       error_with("Provider returned error",
                  R"(,"metadata":{"raw":"{\"error\":{\"message\":\"prompt is too long\"}}"})"),
       Kind::context_length},
      {400, error_with("Error code: 400 - {'error': {'message': 'Invalid schema for function f'}}"),
       Kind::schema_rejected},
  };
  for (const auto& [status, body, kind] : cases) {
    const Failure failure = classify_error(status, body);
    EXPECT_EQ(name_of(failure.kind), name_of(kind)) << body;
    EXPECT_EQ(failure.status, status);
    EXPECT_FALSE(failure.detail.empty());
  }
}

TEST(ClassifyError, BlamesTheKeyOnlyForWhatAnyRequestWouldGet) {
  const std::vector<std::tuple<int, std::string, bool>> cases{
      {401, error_with("Unauthorized"), true},
      {401, error_with("Provider returned error", R"(,"metadata":{"provider_name":"Chutes"})"), false},
      {403, error_with("No access", R"(,"details":[{"reason":"CONSUMER_SUSPENDED"}])"), true},
      {403, error_with("You don't have access to the model with the specified model ID."), false},
      {403, error_with("You do not have permission to access the File a or it may not exist."), false},
      {402, error_with("Insufficient Balance"), true},
      {402, error_with("This request requires more credits, or fewer max_tokens."), false},
      {429, error_with("Rate limit reached for gpt-4o"), true},
      {429, error_with("Request too large for gpt-4o", R"(,"code":"rate_limit_exceeded")"), false},
      {400, error_with("Bad role"), false}};
  for (const auto& [status, body, about_key] : cases)
    EXPECT_EQ(classify_error(status, body).about_key, about_key) << body;
}

TEST(Overflow, HasTheCountsThatItsMessageStates) {
  using Counts = std::array<std::int64_t, 3>;  // input, output, window
  const std::vector<std::pair<std::string, Counts>> cases{
      {"prompt is too long: 213,462 tokens > 200000 maximum", {213462, 0, 200000}},
      {"input length and `max_tokens` exceed context limit: 190000 + 16384 > 200000, decrease",
       {190000, 16384, 200000}},
      {"maximum context length of 8192 tokens. You requested a total of 9000 tokens: 7000 tokens from the "
       "input "
       "messages and 2000 tokens for the completion.",
       {7000, 2000, 8192}},
      {"maximum context length is 8192 tokens. However, you requested 2000 output tokens and your prompt "
       "contains "
       "at least 7000 input tokens, for a total of at least 9000 tokens.",
       {7000, 2000, 8192}},
      {"must be <= 8192. Given: 1200 `inputs` tokens and 16384 `max_new_tokens`", {1200, 16384, 8192}},
      {"<400> Range of input length should be [1, 30720]", {0, 0, 30720}},
      {"prompt too long; exceeded max context length by 900 tokens", {0, 0, 0}},
      {"Input is too long for gpt-4-1106.", {0, 0, 0}}};
  for (const auto& [message, counts] : cases) {
    const Overflow found = overflow_in(message);
    EXPECT_EQ((Counts{found.input.value_or(0), found.output.value_or(0), found.window.value_or(0)}), counts)
        << message;
  }
}

TEST(ErrorInsideA200, GetsItsKindAndTheProvidersWords) {
  const std::vector<std::pair<std::string, Kind>> cases{
      {R"({"choices":null,"base_resp":{"status_code":1008,"status_msg":"Oh dear"}})", Kind::quota},
      {R"({"code":401,"msg":"Oh dear","success":false})", Kind::auth},
      {R"({"status":"449","msg":"Oh dear","body":null})", Kind::rate_limited},
      {R"({"error":{"code":"1302","message":"Oh dear"}})", Kind::rate_limited},
      {R"({"error_code":336501,"error_msg":"Oh dear: rate limit reached"})", Kind::rate_limited},
      {R"({"success":false,"errors":[{"code":3040,"message":"Oh dear"}]})", Kind::unavailable},
      {R"({"Response":{"Error":{"Code":"InternalError","Message":"Oh dear"}}})", Kind::unavailable},
      {R"({"code":"Throttling.RateQuota","message":"Oh dear"})", Kind::rate_limited},
      {R"({"detail":"Oh dear: too many requests"})", Kind::rate_limited},
      {R"({"error":"Oh dear: the prompt is too long"})", Kind::context_length},
      {R"({"error":{"type":"invalid_request_error","message":"Oh dear"}})", Kind::bad_request},
      {R"({"choices":[{"delta":{}}],"x_groq":{"error":"Oh dear"}})", Kind::unavailable}};
  for (const auto& [body, kind] : cases) {
    for (const Id id : caller_ids) {
      for (const Decoded& decoded : {decode_body(id, body), decode_stream(id, sse_of({body}))}) {
        ASSERT_TRUE(decoded.failure) << body;
        EXPECT_EQ(name_of(decoded.failure->kind), name_of(kind)) << body;
        EXPECT_TRUE(decoded.failure->detail.starts_with("Oh dear")) << decoded.failure->detail;
      }
    }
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

}  // namespace
}  // namespace backstop::dialect
