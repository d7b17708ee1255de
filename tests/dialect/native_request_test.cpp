// Requests that stay in their dialect.
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

// The same request in each dialect: system text, a tool, a schema, a limit and a field of its own.
Call full_call(Id id) {
  static const std::array<std::string, 4> bodies{
      R"({"model":"m","messages":[{"role":"system","content":"Sys"},{"role":"user","content":"Hi"}],"max_tokens":50,
          "tools":[{"type":"function","function":{"name":"f","parameters":{"tool":1}}}],"x": 1.50,
          "response_format":{"type":"json_schema","json_schema":{"name":"n","strict":true,"schema":{"own":1}}}})",
      R"({"model":"m","instructions":"Sys","input":"Hi","max_output_tokens":50,"x": 1.50,
          "tools":[{"type":"function","name":"f","parameters":{"tool":1}}],
          "text":{"format":{"type":"json_schema","name":"n","strict":true,"schema":{"own":1}}}})",
      R"({"system_instruction":{"parts":{"text":"Sys"}},"contents":{"parts":[{"text":"Hi"}]},"x": 1.50,
          "tools":{"function_declarations":[{"name":"f","parameters":{"tool":1}}]},"generation_config":
          {"max_output_tokens":"50","responseMimeType":"application/json","response_schema":{"own":1}}})",
      R"({"model":"m","system":[{"type":"text","text":"Sys"}],"messages":[{"role":"user","content":"Hi"}],
          "max_tokens":50,"tools":[{"name":"f","input_schema":{"tool":1}}],"x": 1.50,
          "output_config":{"format":{"type":"json_schema","schema":{"own":1}}}})"};
  return {id, bodies.at(static_cast<std::size_t>(id))};
}

TEST(NativeRequest, ShowsItsSchemaToolsAndLimit) {
  for (const Id id : caller_ids) {
    const Call call = full_call(id);
    EXPECT_EQ(call.view.format, Format::schema);
    EXPECT_EQ(call.view.response.schema.raw(), R"({"own":1})");
    EXPECT_EQ(call.view.response.gemini_typed, id == Id::gemini);
    EXPECT_EQ(call.view.max_tokens, 50);
    ASSERT_EQ(call.view.tools.size(), 1U);
    EXPECT_EQ(call.view.tools[0].parameters.schema.raw(), R"({"tool":1})");
    EXPECT_EQ(call.edited(), call.document.text());
  }
}

TEST(NativeRequest, TakesEachChangeAndKeepsUnknownFieldsAsWritten) {
  for (const Id id : caller_ids) {
    const Call edited(id, full_call(id).edited({.model = "other",
                                                .stream = true,
                                                .max_tokens = 40,
                                                .response = {R"({"new":1})", true},
                                                .tools = {{R"({"new":2})"}},
                                                .nonce = "<!--n-->"}));
    EXPECT_EQ(edited.view.response.schema.raw(), R"({"new":1})");
    EXPECT_FALSE(edited.view.response.gemini_typed);
    EXPECT_EQ(edited.view.tools.at(0).parameters.schema.raw(), R"({"new":2})");
    EXPECT_EQ(edited.view.max_tokens, 40);
    EXPECT_EQ(edited.view.stream, id != Id::gemini);
    EXPECT_TRUE(edited.view.wants_usage);
    EXPECT_EQ(edited.view.model, id == Id::gemini ? "" : "other");
    EXPECT_THAT(edited.document.text(), HasSubstr(R"("x": 1.50)"));
    EXPECT_THAT(edited.document.text(), HasSubstr(R"("<!--n-->Sys")"));
    EXPECT_THAT(edited.document.text(), Not(HasSubstr("\"own\"")));
  }
}

TEST(NativeRequest, FallsBackToJsonModeWithTheSchemaInThePrompt) {
  for (const Id id : caller_ids) {
    Changes changes{.json_mode_only = true, .instruction = "Use JSON"};
    const Call edited(id, full_call(id).edited(changes));
    EXPECT_EQ(edited.view.format, id == Id::anthropic ? Format::text : Format::json);
    EXPECT_THAT(edited.document.text(), HasSubstr("Use JSON"));
    changes.quirks.no_schema_with_tools = true;
    EXPECT_EQ(Call(id, full_call(id).edited(changes)).view.format, Format::text);
  }
}

TEST(NativeRequest, PutsARepairTurnLastAndANonceWhereItIsAskedFor) {
  for (const Id id : caller_ids) {
    EXPECT_THAT(simple_call(id).edited({.nonce = "<n>"}), HasSubstr("\"<n>Hi\""));
    const Call repaired(
        id, full_call(id).edited(
                {.nonce = "<n>", .nonce_at_end = true, .repair = Changes::Repair{"bad", "Fix it"}}));
    const std::string chat = repaired.translated(Id::openai_chat);
    EXPECT_EQ(json_at(chat, "messages/0/content"), "\"Sys\"");
    EXPECT_EQ(json_at(chat, "messages/2"), R"({"content":"bad","role":"assistant"})");
    EXPECT_THAT(json_at(chat, "messages/3/content"),
                ::testing::AllOf(HasSubstr("Fix it"), ::testing::EndsWith("<n>\"")));
  }
}

TEST(NativeRequest, ThatIsMalformedIsRefusedByNamingTheField) {
  const std::vector<std::tuple<Id, std::string, std::string>> cases{
      {Id::openai_chat, "[]", "object"},
      {Id::openai_chat, R"({"messages":[]})", "'messages'"},
      {Id::openai_chat, R"({"messages":["Hi"]})", "'messages'"},
      {Id::openai_chat, R"({"messages":[{}],"model":1})", "'model'"},
      {Id::openai_chat, R"({"messages":[{}],"stream":"yes"})", "'stream'"},
      {Id::openai_chat, R"({"messages":[{}],"max_tokens":1.5})", "'max_tokens'"},
      {Id::openai_chat, R"({"messages":[{}],"tools":[{"type":"function"}]})", "'name'"},
      {Id::openai_responses, R"({"model":"m"})", "'input'"},
      {Id::openai_responses, R"({"input":1})", "'input'"},
      {Id::openai_responses, R"({"input":"Hi","previous_response_id":"resp_bs12"})",
       "'previous_response_id'"},
      {Id::openai_responses, R"({"input":[{"type":"item_reference","id":"msg_bs12"}]})", "'store'"},
      {Id::gemini, "{}", "'contents'"},
      {Id::anthropic, R"({"messages":{}})", "'messages'"},
  };
  for (const auto& [id, body, named] : cases) {
    const auto view = caller_dialect(id).view_request(testing::parsed(body).root());
    ASSERT_FALSE(view) << body;
    EXPECT_THAT(view.error().message, HasSubstr(named));
  }
}

TEST(NativeRequest, SaysWhetherItActsAtTheProviderOrCannotBeWatched) {
  EXPECT_TRUE(Call(Id::openai_responses, R"({"input":"Hi","tools":[{"type":"mcp"}]})").view.side_effects);
  EXPECT_FALSE(
      Call(Id::openai_responses, R"({"input":"Hi","tools":[{"type":"web_search"}]})").view.side_effects);
  EXPECT_FALSE(Call(Id::openai_responses, R"({"input":"Hi","background":true})").view.watchable);
  EXPECT_TRUE(Call(Id::anthropic, R"({"messages":[{}],"mcp_servers":[{}]})").view.side_effects);
  EXPECT_FALSE(Call(Id::gemini, R"({"contents":[{}],"tools":[{"codeExecution":null}]})").view.side_effects);
  EXPECT_FALSE(
      Call(Id::gemini, R"({"contents":[{}],"generationConfig":{"candidateCount":2}})").view.watchable);
  EXPECT_TRUE(Call(Id::anthropic, R"({"messages":[{"role":"assistant","content":"{"}]})").view.resumes);
}

TEST(ChatRequest, SpellsTheLimitAsTheModelTakesIt) {
  const Call call(Id::openai_chat, R"({"messages":[{}],"max_tokens":9})");
  EXPECT_EQ(json_at(call.edited({.max_tokens = 5}), "max_tokens"), "5");
  const std::string renamed = call.edited({.quirks = {.rename_limit = true}});
  EXPECT_EQ(json_at(renamed, "max_tokens") + json_at(renamed, "max_completion_tokens"), "9");
  const Call bare = simple_call(Id::openai_chat);
  EXPECT_EQ(json_at(bare.edited({.max_tokens = 5}), "max_completion_tokens"), "5");
  EXPECT_EQ(json_at(bare.edited({.max_tokens = 5, .quirks = {.legacy_max_tokens = true}}), "max_tokens"),
            "5");
}

TEST(ChatRequest, LosesItsStreamOptionsWithItsStream) {
  const Call call(Id::openai_chat, R"({"model":"m","messages":[{}],"stream":true,"stream_options":{}})");
  EXPECT_FALSE(call.view.wants_usage);
  EXPECT_EQ(call.edited({.stream = false}), R"({"model":"m","messages":[{}],"stream":false})");
}

TEST(ChatRequest, CannotSmuggleASecondModel) {
  EXPECT_THAT(Call(Id::openai_chat, R"({"model":"dear","messages":[{}],"model":"m"})").edited(),
              Not(HasSubstr("dear")));
}

TEST(AnthropicRequest, KeepsItsThinkingBudgetUnderALoweredLimit) {
  const Call call(
      Id::anthropic,
      R"({"messages":[{}],"max_tokens":9000,"thinking":{"type":"enabled","budget_tokens":8000}})");
  EXPECT_EQ(json_at(call.edited({.max_tokens = 4000}), "thinking/budget_tokens"), "3000");
  EXPECT_EQ(json_at(call.edited({.max_tokens = 1000}), "thinking"), "");
}

TEST(AnthropicRequest, DropsThinkingThatLostItsSignature) {
  const Call call(Id::anthropic, R"({"thinking":{"type":"enabled","budget_tokens":2000},"messages":[
      {"role":"user","content":"Hi"},
      {"role":"assistant","content":[{"type":"thinking","thinking":"hm","signature":""},
                                     {"type":"tool_use","id":"toolu_1","name":"f","input":{}}]},
      {"role":"user","content":[{"type":"tool_result","tool_use_id":"toolu_1"}]}]})");
  EXPECT_TRUE(call.view.after_tool_result);
  EXPECT_THAT(call.edited(), Not(HasSubstr("thinking")));
}

TEST(GeminiRequest, GetsAPlaceholderOnlyForUnsignedCallsOfTheCurrentTurn) {
  const std::string step =
      R"({"role":"model","parts":[{"functionCall":{"name":"f"}},{"functionCall":{"name":"f"}}]},
                              {"role":"user","parts":[{"functionResponse":{"name":"f"}}]})";
  const Call call(Id::gemini,
                  R"({"contents":[)" + step + R"(,{"role":"user","parts":[{"text":"Hi"}]},)" + step + "]}");
  const std::string edited = call.edited({.quirks = {.needs_call_signatures = true}});
  EXPECT_EQ(json_at(edited, "contents/0/parts/0/thoughtSignature"), "");
  EXPECT_EQ(json_at(edited, "contents/3/parts/0/thoughtSignature"), "\"skip_thought_signature_validator\"");
  EXPECT_EQ(json_at(edited, "contents/3/parts/1/thoughtSignature"), "");
  EXPECT_EQ(json_at(call.edited({.continuation = "T"}), "continuationToken"), "\"T\"");
}

}  // namespace
}  // namespace backstop::dialect
