// What is known of models beforehand, and what a refusal teaches.
#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

TEST(QuirkTable, DependsOnVendorAndModel) {
  EXPECT_TRUE(known_quirks("ollama", "qwen3").legacy_max_tokens);
  EXPECT_FALSE(known_quirks("compatible", "gpt-4.1-mini").legacy_max_tokens);
  EXPECT_TRUE(known_quirks("azure", "gpt-5-mini").lacks(Setting::temperature));
  EXPECT_TRUE(known_quirks("openrouter", "openai/gpt-5-mini").hidden_reasoning);
  EXPECT_FALSE(known_quirks("gemini", "gemini-3-pro").hidden_reasoning);
  EXPECT_TRUE(known_quirks("groq", "llama").charges_requested_limit);
  EXPECT_EQ(known_quirks("vertex", "gemini-2.0-flash").max_output_tokens, 8192);
  EXPECT_TRUE(known_quirks("gemini", "gemini-3-pro").needs_call_signatures);
  EXPECT_FALSE(known_quirks("gemini", "gemini-2.5-pro").needs_call_signatures);
  EXPECT_TRUE(known_quirks("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0").reasons_by_budget);
  EXPECT_TRUE(known_quirks("vertex", "claude-haiku-4-5@20251001").claude_on_vertex);
  EXPECT_FALSE(known_quirks("openrouter", "us.anthropic.claude-sonnet-4-5-20250929-v1:0").claude);
}

enum class Path { chosen, fallback, translated };

// The correction for a request with `members`, where every correction would alter it.
std::optional<Correction> correction_after(std::string_view message, Path path, Changes sent = {},
                                           const std::string& members = {}, int status = 400) {
  const Call call(Id::openai_chat, R"({"model":"m","messages":[{}])" + members + "}");
  sent.model = path == Path::chosen ? "m" : "other";
  const std::string error = R"({"error":{"message":)" + json::quote(message) + "}}";
  const auto alters = [&](const Quirks& quirks) {
    return !quirks.whole_characters || contains(message, "surrogate");
  };
  return correction_for(classify_error(status, error), call.view, sent, path == Path::translated, alters);
}

const Changes default_limit{.max_tokens = 16384, .limit_is_ours = true};
const std::string with_schema = R"(,"response_format":{"type":"json_schema","json_schema":{"schema":{}}})";

TEST(LimitCorrections, LearnTheMostThatAModelWrites) {
  for (const char* message :
       {"max_tokens is too large: 16384. This model supports at most 8192 completion tokens, you provided "
        "16384.",
        "max_tokens: 16384 > 8192, which is the maximum allowed number of output tokens for "
        "claude-3-5-haiku-20241022",
        "it has a maxOutputTokens value of 16384 but the supported range is from 1 (inclusive) to 8193 "
        "(exclusive)",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
        "Range of max_tokens should be [1, 8192]", "`max_tokens` must be less than or equal to `8192`",
        "The maximum tokens you requested exceeds the model limit of 8,192."}) {
    const auto correction = correction_after(message, Path::chosen, default_limit);
    ASSERT_TRUE(correction) << message;
    EXPECT_EQ(correction->quirks.max_output_tokens, 8192) << message;
    EXPECT_TRUE(correction->remember);
  }
  const auto exclusive = correction_after(
      "a maxOutputTokens value of 16384 but the supported range is from 1 (inclusive) to 16384 (exclusive)",
      Path::chosen, default_limit);
  ASSERT_TRUE(exclusive);
  EXPECT_EQ(exclusive->quirks.max_output_tokens, 16383);
}

TEST(LimitCorrections, LearnNoNumberFromOnePrompt) {
  for (const char* message :
       {"maximum context length is 4096 tokens (9 in the messages, 16384 in the completion)",
        "Request too large for llama on tokens per minute: Limit 6000",
        "`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 600 `inputs` tokens and 16384 "
        "`max_new_tokens`"}) {
    const auto correction = correction_after(message, Path::chosen, default_limit);
    ASSERT_TRUE(correction) << message;
    EXPECT_TRUE(correction->quirks.omit_default_limit) << message;
    EXPECT_FALSE(correction->quirks.max_output_tokens || correction->remember) << message;
  }
  EXPECT_FALSE(correction_after("Please reduce the length of the messages or completion.", Path::translated));
  EXPECT_FALSE(
      correction_after("prompt is too long: 300000 tokens > 200000 maximum", Path::chosen, default_limit));
}

TEST(LimitCorrections, LowerTheCallersLimitToWhatFitsButNotAtTheModelThatItChose) {
  for (const char* message :
       {"input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000",
        "This model's maximum context length is 200000 tokens. However, you requested 222000 tokens (190000 "
        "in the messages, 32000 in the completion).",
        "'max_tokens' is too large: 32000. This model's maximum context length is 200000 tokens and your "
        "request has 190000 input tokens",
        "max_tokens is too large: 32000. This model supports at most 10000 completion tokens"}) {
    const auto correction = correction_after(message, Path::fallback, {}, R"(,"max_tokens":32000)");
    ASSERT_TRUE(correction) << message;
    EXPECT_EQ(correction->quirks.room_for_output, 10000) << message;
    EXPECT_FALSE(correction->remember);
    EXPECT_FALSE(correction_after(message, Path::chosen, {}, R"(,"max_tokens":32000)")) << message;
  }
  EXPECT_FALSE(correction_after("input length and `max_tokens` exceed context limit: 199900 + 32000 > 200000",
                                Path::fallback, {}, R"(,"max_tokens":32000)"));
}

TEST(Corrections, SetTheQuirkThatEachRefusalCallsFor) {
  const std::vector<std::pair<std::string, bool Quirks::*>> cases{
      {"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", &Quirks::rename_limit},
      {"Unrecognized request argument supplied: max_completion_tokens", &Quirks::legacy_max_tokens},
      {"Unknown parameter: 'stream_options'.", &Quirks::no_stream_options},
      {"Your organization must be verified to stream this model.", &Quirks::cannot_stream},
      {"response_format does not support streaming", &Quirks::cannot_stream_structured},
      {"This response_format type is unavailable now", &Quirks::no_response_schema},
      {"Function calling with a response mime type: 'application/json' is unsupported",
       &Quirks::no_schema_with_tools},
      {"Function tools with reasoning_effort are not supported", &Quirks::no_reasoning_with_tools},
      {"The `reasoning_content` in the thinking mode must be passed back to the API.",
       &Quirks::no_bare_calls},
      {"Function call is missing a thought_signature in functionCall parts.", &Quirks::needs_call_signatures},
      {"'messages.1': property 'reasoning_content' is unsupported", &Quirks::no_signatures},
      {"Unterminated string starting at: line 1 column 9 (char 8)", &Quirks::rewrite_history},
      {"tools: Tool names must be unique.", &Quirks::plain_declarations},
      {"Invalid 'tools[0].function.description': string too long.", &Quirks::plain_declarations},
      {"tools.0.function.parameters: Field required", &Quirks::plain_declarations},
      {"messages.1.content.0.thinking: each thinking block must contain thinking", &Quirks::no_signatures},
      {"Reasoning input is not enabled for this model", &Quirks::no_signatures},
      {"Unable to submit request because it must have a text parameter.", &Quirks::no_bare_files},
      {"Invalid 'input[2].id': 'item_c2'. Expected an ID that begins with 'fc'.", &Quirks::rewrite_history},
      {"Corrupted thought signature.", &Quirks::no_signatures},
      {"Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.", &Quirks::short_call_ids},
      {"Invalid 'messages[1].tool_calls[0].id': string too long.", &Quirks::only_portable_call_ids},
      {"The request body is not valid JSON: no low surrogate in string", &Quirks::whole_characters},
      {R"(Unknown name "id" at 'contents[1].parts[0].function_call')", &Quirks::no_call_ids},
      {"Developer instruction is not enabled for models/gemma-3-27b-it", &Quirks::no_system_text},
      {"Expected last role User or Tool (or Assistant with prefix True) for serving", &Quirks::no_prefill},
      {"Unexpected role 'user' after role 'tool'", &Quirks::strict_roles},
      {"Conversation roles must alternate user/assistant/user/assistant/...", &Quirks::strict_roles},
      {"Invalid value for 'content': expected a string, got null.", &Quirks::no_null_content},
      {"Each `tool_use` block must have a corresponding `tool_result` block in the next message.",
       &Quirks::rewrite_history},
      {"Messages with role 'tool' must be a response to a preceding message with 'tool_calls'",
       &Quirks::rewrite_history},
      {"No tool output found for function call call_1.", &Quirks::rewrite_history},
      {"Please ensure that function response turn comes immediately after a function call turn.",
       &Quirks::rewrite_history},
      {"messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_-]+$'",
       &Quirks::rewrite_history},
      {"jinja template rendering failed. System message must be at the beginning.", &Quirks::rewrite_history},
      {"Invalid request: Incorrect role system.", &Quirks::rewrite_history},
      {"The image was specified using the image/jpeg media type, but the image appears to be a image/png "
       "image",
       &Quirks::rewrite_history},
      {"messages: text content blocks must be non-empty", &Quirks::rewrite_history},
      {"messages[1].content must be a string", &Quirks::rewrite_history},
      {"Image URLs are only allowed for messages with role 'user'", &Quirks::rewrite_history},
      {R"(The "function.arguments" parameter of the code model must be in JSON format.)",
       &Quirks::rewrite_history},
      {"'messages.2' : for 'role:assistant' property 'annotations' is unsupported", &Quirks::rewrite_history},
      {"tools.8.custom.input_schema.properties: Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'",
       &Quirks::plain_parameter_names},
      {"tools[0].function_declarations[3].name: Invalid function name. Must start with a letter",
       &Quirks::plain_tool_names},
      {"Invalid 'tools[0].function.name': string does not match pattern.", &Quirks::plain_tool_names},
      {"malformed request: failed to parse JSON for /v1/responses: unknown tool type",
       &Quirks::only_function_tools},
  };
  const std::string members = with_schema + R"(,"max_tokens":9,"tools":[{"function":{"name":"f"}}])";
  for (const auto& [message, flag] : cases) {
    Changes sent{.stream = true};
    const auto correction = correction_after(message, Path::translated, sent, members);
    ASSERT_TRUE(correction) << message;
    EXPECT_TRUE(correction->quirks.*flag) << message;
    // However often the provider repeats itself, the corrections come to an end.
    int rounds = 0;
    for (auto next = correction; next && rounds < 9; ++rounds) {
      sent.quirks = next->quirks;
      next = correction_after(message, Path::translated, sent, members);
    }
    EXPECT_LE(rounds, 4) << message;
  }
}

TEST(Corrections, MeetWhatAModelDoesOnlyInAStream) {
  const auto thinking = correction_after(
      "parameter.enable_thinking must be set to false for non-streaming calls", Path::fallback);
  EXPECT_TRUE(thinking && thinking->quirks.thinks_only_in_streams);
  const auto answering = correction_after(
      "This model only support stream mode, please enable the stream parameter to access the model.",
      Path::fallback);
  EXPECT_TRUE(answering && answering->quirks.must_stream);
}

TEST(Corrections, JoinSystemMessagesBeforeTheyGiveUpTheRole) {
  const std::string message = "invalid params, chat content has invalid message role: system (2013)";
  const auto first = correction_after(message, Path::fallback);
  ASSERT_TRUE(first && first->quirks.rewrite_history && !first->quirks.no_system_text);
  const auto second = correction_after(message, Path::fallback, {.quirks = first->quirks});
  EXPECT_TRUE(second && second->quirks.no_system_text);
}

TEST(Corrections, LeaveOutTheSettingThatAFallbackRefuses) {
  const std::vector<std::pair<std::string, Setting>> cases{
      {"Argument not supported on this model: stop", Setting::stop},
      {"Thinking may not be enabled when tool_choice forces tool use.", Setting::forced_tool},
      {"Unsupported parameter: 'parallel_tool_calls' is not supported with this model.",
       Setting::parallel_calls},
      {"tools.0.custom.strict: Extra inputs are not permitted", Setting::strict_tools},
      {"A maximum of 4 blocks with cache_control may be provided. Found 5.", Setting::cache_marks},
      {"Unrecognized request argument supplied: top_k", Setting::top_k},
      {"`temperature` and `top_p` cannot both be specified for this model.", Setting::top_p},
      {"`temperature` may only be set to 1 when thinking is enabled", Setting::temperature},
      {"Penalty is not enabled for this model", Setting::penalties},
      {"Unsupported parameter: 'stop' is not supported with this model.", Setting::stop},
      {"stop_sequences: each stop sequence must contain non-whitespace", Setting::some_stops},
      {"Invalid 'stop': array too long. Expected an array with maximum length 4", Setting::some_stops},
      {R"(Unknown name "seed": Cannot find field.)", Setting::seed},
      {R"([{"type":"extra_forbidden","loc":["body","store"],"msg":"Extra inputs are not permitted","input":false}])",
       Setting::hints},
      {"Encrypted content is not supported with this model.", Setting::hints},
      {"The model does not support setting thinking_budget to 0.", Setting::reasoning},
      {"Unrecognized request argument supplied: reasoning_effort", Setting::reasoning},
  };
  for (const auto& [message, setting] : cases) {
    const auto correction = correction_after(message, Path::fallback, {}, R"(,"store":false)");
    ASSERT_TRUE(correction) << message;
    EXPECT_EQ(correction->quirks.refused, Settings{setting}) << message;
    EXPECT_FALSE(correction->remember) << message;
    EXPECT_FALSE(correction_after(message, Path::chosen, {}, R"(,"store":false)")) << message;
  }
}

TEST(Corrections, AreRememberedOnlyForWhatBackstopAddedOrTranslated) {
  const auto remembered = [](const char* message, Path path, const std::string& members) {
    return correction_after(message, path, {.stream = true}, members).value().remember;
  };
  const char* no_stream = "Your organization must be verified to stream this model.";
  EXPECT_TRUE(remembered(no_stream, Path::chosen, ""));
  EXPECT_FALSE(remembered(no_stream, Path::chosen, R"(,"stream":true)"));
  EXPECT_TRUE(remembered("This response_format type is unavailable now", Path::translated, with_schema));
  EXPECT_FALSE(remembered("This response_format type is unavailable now", Path::chosen, with_schema));
  EXPECT_FALSE(remembered("response_format: 'contains' is not supported", Path::translated, with_schema));
  EXPECT_TRUE(remembered("Unsupported parameter: 'temperature'", Path::translated, R"(,"temperature":1.5)"));
  EXPECT_FALSE(remembered("temperature: range: 0..1", Path::translated, R"(,"temperature":1.5)"));
}

TEST(Corrections, AreNotDecidedByTheCallersOwnWordsOrMistakes) {
  for (const char* message :
       {"Expected an application/pdf MIME type, but got unsupported MIME type 'application/octet-stream'.",
        "The tool 'stream' is not allowed", "Unknown function 'temperature'", "upstream is not available",
        R"([{"type":"missing","loc":["body","x"],"input":{"text":"seed the stream, it is unsupported"}}])",
        "Unknown parameter: 'response_format.strict'.", "Unknown parameter: 'messages[0].contnet'."}) {
    EXPECT_FALSE(correction_after(message, Path::fallback, {.stream = true}, with_schema)) << message;
  }
  EXPECT_FALSE(correction_after("temperature must be at most 2", Path::fallback, {}, R"(,"temperature":70)"));
}

}  // namespace
}  // namespace backstop::dialect
