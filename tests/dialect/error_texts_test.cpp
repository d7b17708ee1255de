// Messages as providers and hosts word them, from their documentation and from public reports.
#include <set>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/dialect/errors.hpp"
#include "dialect/error_tables.hpp"
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

struct ErrorSample {
  std::string_view message;
  int status = 400;
};

const std::vector<std::pair<FailureKind, std::vector<ErrorSample>>> error_samples{
    {FailureKind::schema_rejected,
     {{R"(Invalid JSON payload received. Unknown name "const" at 'tools[0].function_declarations[5].parameters.properties[8].value': Cannot find field.)"},
      {R"(tools.function.parameters.type is required and must be "object")"},
      {"tools.0.custom.input_schema.type: Input should be 'object'"},
      {"The value at toolConfig.tools.0.toolSpec.inputSchema.json.type must be one of the following: "
       "object."},
      {"output_config.format.schema: For 'array' type, property 'maxItems' is not supported"},
      {"* GenerateContentRequest.generation_config.response_schema.properties: should be non-empty for "
       "OBJECT type"},
      {"Invalid value at 'generation_config.response_json_schema'"},
      {"Invalid schema for response_format 'billing_ticket': In context=(), 'oneOf' is not permitted."},
      {"The specified schema produces a constraint that has too much branching for serving."},
      {"A schema in GenerationConfig in the request exceeds the maximum allowed nesting depth."},
      {"reference to undefined schema at top-level"},
      {"Schema is too complex for compilation."},
      {"JSON Schema not supported: could not understand the instance `{'required': ['criteria']}`."},
      {"Unable to submit request because `f` functionDeclaration `parameters.a` schema didn't specify the "
       "schema type field."},
      {"Schemas contains too many parameters with union types (17 parameters with type arrays or anyOf)."},
      {"Too many strict tools (24). The maximum number of strict tools supported is 20."},
      {"The compiled grammar is too large, which would cause performance issues."},
      {"Grammar compilation timed out."},
      {"Constraint is too tall: 6336 (vs max of 5888)"},
      {"ref loops are only supported if they include optional or nullable property values"},
      {"Request contains an invalid argument."}}},
    {FailureKind::bad_request,
     {{"store: Extra inputs are not permitted"},
      {"Unrecognized request argument supplied: reasoning_effort"},
      {"Malformed input request: #: extraneous key [top_k] is not permitted"},
      {"Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9."},
      {"You do not have permission to access the File abc or it may not exist.", 403},
      {"CachedContent not found (or permission denied)", 403},
      {"No endpoints found that support the provided 'tool_choice' value.", 404}}},
    {FailureKind::truncated,
     {{"Could not finish the message because max_tokens or model output limit was reached."}}},
    {FailureKind::malformed_call,
     {{"error parsing tool call: raw='{\"a\":', err=unexpected end of JSON input", 500}}},
    {FailureKind::filtered, {{"Output blocked by content filtering policy"}}},
    {FailureKind::refusal,
     {{"Invalid prompt: your prompt was flagged as potentially violating our usage policy."},
      {"openai/gpt-4o requires moderation on OpenAI. Your input was flagged for \"harassment\".", 403},
      {"This content was flagged for possible cybersecurity risk."},
      {"Content Exists Risk"}}},
    {FailureKind::auth,
     {{"API key not valid. Please pass a valid API key."},
      {"API key expired. Please renew the API key."},
      {"Incorrect API key provided. You can obtain an API key from https://console.x.ai."},
      {"Your API key was reported as leaked. Please use another API key.", 403},
      {"The security token included in the request is invalid.", 403},
      {"This organization has been disabled."},
      {"Organization has been restricted. Please reach out to support if you believe this was in error."},
      {"You have insufficient permissions for this operation. Missing scopes: api.responses.write.", 401},
      {"User location is not supported for the API use."},
      {"Organization Policy constraint constraints/vertexai.allowedModels violated for `projects/1`"}}},
    {FailureKind::unavailable,
     {{"Service agents are being provisioned. So please try again in a few minutes."},
      {R"(Function id "1a2b" submitted for inference is DEGRADED)"}}},
    {FailureKind::quota,
     {{"This request requires more credits, or fewer max_tokens.", 402},
      {"Prompt tokens limit exceeded: 270000 > 31000.", 402},
      {"Your credit balance is too low to access the Anthropic API."},
      {"You have reached your specified API usage limits."},
      {"Your prepayment credits are depleted.", 429},
      {"Your billing account has exceeded its monthly spending cap.", 429},
      {"Your team 1a2b has either used all available credits or reached its monthly spending limit.", 403},
      {"Insufficient balance or no resource package. Please recharge.", 429},
      {"Access denied, please make sure your account is in good standing."},
      {"Account acme is suspended, possibly due to reaching the monthly spending limit or failure to pay "
       "past invoices",
       412},
      {"Key limit exceeded (total limit).", 403},
      {"Budget has been exceeded! Current cost: 10.2, Max budget: 10.0"},
      {"Gemini API free tier is not available in your country. Please enable billing on your project."},
      {"Rate limit exceeded: free-models-per-day", 429},
      {"Your request exceeds the service quota for your account."},
      {"* Quota exceeded for metric: generate_content_free_tier_requests, limit: 0, model: gemini-3-pro",
       429},
      {"Too many tokens per day, please wait before trying again.", 429}}},
    {FailureKind::context_length,
     {{"Request too large for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000", 429},
      {"This model's maximum context length is 8192 tokens. However, your messages resulted in 8545 tokens."},
      {"This model's maximum prompt length is 131072 but the request contains 537812 tokens"},
      {"Input length 131393 exceeds the maximum allowed input length of 131040 tokens."},
      {"The decoder prompt (length 5951) is longer than the maximum model length of 4096."},
      {"Error code: 400 - {'code': 'context_length_exceeded'}"},
      {"ollama error: context length exceeded", 500},
      {"Your input exceeds the context window of this model."},
      {"input length and max_tokens exceed context limit: 199926 + 21333 > 200000, decrease input length"},
      {"request (2009 tokens) exceeds the available context size (512 tokens), try increasing it"},
      {"the input length exceeds the context length", 500},
      {"invalid params, context window exceeds limit"},
      {"The input (1000016 tokens) is longer than the model's context length (131072 tokens)."},
      {"The number of tokens to keep from the initial prompt is greater than the context length."},
      {"Prompt has 9000 tokens, but the configured context size is 8192 tokens"},
      {"The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."},
      {"Unable to submit request because the input token count is 40000 but model only supports up to "
       "32768."},
      {"Input tokens exceed the configured limit of 272000 tokens."},
      {"input length 140000 tokens exceeds the model limit"},
      {"prompt token count of 140000 exceeds the limit of 128000"},
      {"too many tokens: total number of tokens in the prompt cannot exceed 4081 - received 5000."},
      {"prompt is too long: 213462 tokens > 200000 maximum"},
      {"prompt too long"},
      {"Prompt exceeds max length"},
      {"Input is too long for requested model."},
      {"Please reduce the length of the messages or completion."},
      {"<400> InternalError.Algo.InvalidParameter: Range of input length should be [1, 30720]"},
      {"Invalid request: Your request exceeded model token limit: 262144 (requested: 265424)"},
      {"You passed 16000 input tokens and requested 1024 output tokens. However, the model's context length "
       "is only 16384 tokens"},
      {"number of input tokens (204703) has exceeded max_prompt_tokens (202752) limit."},
      {"length of prompt_tokens (51353) must be less than max_seq_len (32768)."},
      {"too many tokens: size limit exceeded by 11326 tokens. Try using shorter or fewer inputs."},
      {"Input token count + max_tokens parameter must be less than the context length of the model being "
       "queried."},
      {"The total length of all messages is too long."},
      {"Input validation error: `inputs` must have less than 4096 tokens. Given: 5000", 422},
      {"Input Tokens Exceeded: Number of input tokens exceeds maximum length."},
      {"Prompt contains 1000172 tokens and 0 draft tokens, too large for model with 40960 maximum context "
       "length"},
      {"context_overflow"},
      {"Prompt 超长"},
      {"上下文长度超过限制"},
      {"tokens in request more than max tokens allowed"},
      {"Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192. Given: 9000", 422}}},
    {FailureKind::not_found,
     {{"The provided model identifier is invalid."},
      {"acme/none is not a valid model ID"},
      {"Model Not Exist"},
      {"The supported API model names are deepseek-v4-pro or deepseek-v4-flash, but you passed x."},
      {"Invocation of model ID deepseek.r1-v1:0 with on-demand throughput isn't supported."},
      {"Project `1` is not allowed to use Publisher Model `projects/p/models/gemini-3.5-flash`"}}},
};

Failure failure_saying(int status, const std::string& message, json::Value request = {}) {
  return classify_error(status, R"({"error":{"message":)" + json::quote(message) + "}}", request);
}

TEST(ErrorTexts, GiveEachRealMessageItsKindAndEachRowHasOne) {
  std::set<const ErrorText*> used;
  for (const auto& [kind, samples] : error_samples) {
    for (const auto& [message, status] : samples) {
      EXPECT_EQ(name_of(failure_saying(status, std::string(message)).kind), name_of(kind)) << message;
      used.insert(error_text_for(status, message));
    }
  }
  for (const ErrorText& row : error_texts()) EXPECT_TRUE(used.contains(&row)) << row.says;
}

std::vector<std::string> deciding_words() {
  std::vector<std::string> all;
  for (const ErrorText& row : error_texts()) replace_all(all.emplace_back(row.says), "*", " ");
  for (const ErrorCode& row : error_codes()) all.emplace_back(row.code);
  return all;
}

TEST(ErrorTexts, InQuotesDecideNothing) {
  for (const std::string& words : deciding_words()) {
    for (const std::string& message :
         {"Unknown parameter: '" + words + "'.", "The model's input `" + words + "` isn't allowed",
          "Unknown name \"" + words + "\" at 'contents[0]': Cannot find field."}) {
      EXPECT_EQ(name_of(failure_saying(400, message).kind), "bad_request") << message;
    }
    const std::string echo = R"({"detail":[{"msg":"Field required","input":)" + json::quote(words) + "}]}";
    EXPECT_EQ(name_of(classify_error(422, echo).kind), "bad_request") << echo;
  }
}

TEST(ErrorTexts, ThatEchoTheRequestAreNoVerdictOnTheKey) {
  for (const std::string& words : deciding_words()) {
    const json::Document request = testing::parsed("{\"tools\":[{" + json::quote(words) + ":1}]}");
    for (const int status : {400, 403, 404, 422}) {
      EXPECT_FALSE(failure_saying(status, "No such thing: " + words, request.root()).about_key) << words;
    }
  }
}

}  // namespace
}  // namespace backstop::dialect
