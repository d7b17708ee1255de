// Requests that change dialect.
#include <random>

#include "backstop/core/json_writer.hpp"
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

Call chat_with(const std::string& members,
               const std::string& messages = R"({"role":"user","content":"Hi"})") {
  return {Id::openai_chat,
          R"({"messages":[)" + messages + "]" + (members.empty() ? "" : ",") + members + "}"};
}

const std::string stock_tool =
    R"("tools":[{"type":"function","function":{"name":"stock","parameters":{"type":"object"}}}])";

std::string stock_call(const std::string& id, const std::string& sku) {
  return R"({"id":")" + id + R"(","type":"function","function":{"name":"stock","arguments":"{\"sku\":\")" +
         sku + R"(\"}"}})";
}

std::string stock_result(const std::string& id, const std::string& text) {
  return R"(,{"role":"tool","tool_call_id":")" + id + R"(","content":")" + text + "\"}";
}

Call two_calls(const std::string& first, const std::string& second) {
  return chat_with(stock_tool, R"({"role":"user","content":"Hi"},{"role":"assistant","tool_calls":[)" +
                                   stock_call(first, "A") + "," + stock_call(second, "B") + "]}" +
                                   stock_result(second, "two") + stock_result(first, "one"));
}

TEST(Translation, GroupsResultsInTheOrderOfTheirCallsAndSignsTheFirstCallForGemini) {
  const std::string body = two_calls("c1", "c2").translated(Id::gemini);
  EXPECT_EQ(json_at(body, "contents/2/parts"),
            canonical(R"([{"functionResponse":{"id":"c1","name":"stock","response":{"output":"one"}}},
                          {"functionResponse":{"id":"c2","name":"stock","response":{"output":"two"}}}])"));
  EXPECT_EQ(json_at(body, "contents/1/parts/0/thoughtSignature"), "\"skip_thought_signature_validator\"");
  EXPECT_EQ(json_at(body, "contents/1/parts/1/thoughtSignature"), "");
}

TEST(Translation, GivesCallsIdsThatAreShortPlainUniqueAndStable) {
  const std::string odd = "call/" + std::string(100, 'x');
  for (const Call& call : {two_calls(odd, odd + "y"), two_calls("same", "same")}) {
    const std::string body = call.translated(Id::anthropic);
    for (const std::string place : {"0", "1"}) {
      const std::string id = json_at(body, "messages/1/content/" + place + "/id");
      EXPECT_THAT(id, ::testing::MatchesRegex("\"[A-Za-z0-9_-]{1,40}\""));
      EXPECT_EQ(json_at(body, "messages/2/content/" + place + "/tool_use_id"), id);
    }
    EXPECT_NE(json_at(body, "messages/1/content/0/id"), json_at(body, "messages/1/content/1/id"));
    EXPECT_EQ(call.translated(Id::anthropic), body);
  }
}

TEST(Translation, PairsGeminisCallsWithoutIdsByName) {
  const Call call(Id::gemini, R"({"contents":[{"parts":[{"text":"Hi"}]},
      {"role":"model","parts":[{"function_call":{"name":"a"}},{"function_call":{"name":"b","args":{"n":1.10}}}]},
      {"parts":[{"function_response":{"name":"b","response":{"v":2}}},{"function_response":{"name":"a","response":{}}}]}]})");
  const std::string body = call.translated(Id::openai_chat);
  EXPECT_EQ(json_at(body, "messages/1/tool_calls/0/function/arguments"), "\"{}\"");
  EXPECT_EQ(json_at(body, "messages/1/tool_calls/1/function/arguments"), R"("{\"n\":1.10}")");
  EXPECT_EQ(json_at(body, "messages/3/tool_call_id"), json_at(body, "messages/1/tool_calls/1/id"));
  EXPECT_EQ(json_at(body, "messages/3/content"), R"("{\"v\":2}")");
}

TEST(Translation, CarriesImagesPdfsAndCacheMarks) {
  const Call call = chat_with("", R"({"role":"user","content":[
      {"type":"image_url","image_url":{"url":"data:image/png;base64,AAAA"}},
      {"type":"file","file":{"filename":"a.pdf","file_data":"data:application/pdf;base64,BBBB"}},
      {"type":"text","text":"What?","cache_control":{"type":"ephemeral","ttl":"1h"}}]})");
  EXPECT_EQ(json_at(call.translated(Id::gemini), "contents/0/parts/1"),
            R"({"inlineData":{"data":"BBBB","mimeType":"application/pdf"}})");
  EXPECT_EQ(json_at(call.translated(Id::anthropic), "messages/0/content"), canonical(R"([
      {"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}},
      {"type":"document","source":{"type":"base64","media_type":"application/pdf","data":"BBBB"},"title":"a.pdf"},
      {"type":"text","text":"What?","cache_control":{"type":"ephemeral","ttl":"1h"}}])"));
  EXPECT_EQ(json_at(call.translated(Id::openai_responses), "input/0/content/0/image_url"),
            "\"data:image/png;base64,AAAA\"");
  EXPECT_EQ(json_at(call.translated(Id::bedrock, {.quirks = {.cache_markers = true}}), "messages/0/content"),
            canonical(R"([
      {"image":{"format":"png","source":{"bytes":"AAAA"}}},
      {"document":{"format":"pdf","name":"document 1","source":{"bytes":"BBBB"}}},
      {"text":"What?"},{"cachePoint":{"type":"default","ttl":"1h"}}])"));
}

TEST(Translation, RewritesPythonsUrlSafeBase64) {
  const Call call(Id::gemini,
                  R"({"contents":[{"parts":[{"inlineData":{"mimeType":"image/png","data":"-_8"}}]}]})");
  EXPECT_THAT(call.translated(Id::anthropic), HasSubstr("\"+/8=\""));
}

TEST(Translation, MovesAResultsImageAfterItWhereResultsHoldOnlyText) {
  const Call call(Id::anthropic, R"({"messages":[{"role":"user","content":"Hi"},
      {"role":"assistant","content":[{"type":"tool_use","id":"t","name":"shot","input":{}}]},
      {"role":"user","content":[{"type":"tool_result","tool_use_id":"t","content":[
          {"type":"image","source":{"type":"base64","media_type":"image/png","data":"AAAA"}}]}]}]})");
  EXPECT_EQ(json_at(call.translated(Id::openai_chat), "messages/3/content/0/type"), "\"image_url\"");
  EXPECT_EQ(json_at(call.translated(Id::gemini), "contents/3/parts/0/inlineData/data"), "\"AAAA\"");
}

TEST(Translation, AsksEachProviderForTheSchemaAndTheForcedTool) {
  const Call call = chat_with(stock_tool + R"(,"tool_choice":{"type":"function","function":{"name":"stock"}},
      "response_format":{"type":"json_schema","json_schema":{"name":"n","schema":{}}})");
  const Changes changes{.response = {R"({"clean":1})", true}};
  const std::vector<std::tuple<Id, std::string, std::string>> places{
      {Id::openai_responses, "text/format/schema", "tool_choice/name"},
      {Id::gemini, "generationConfig/responseJsonSchema",
       "toolConfig/functionCallingConfig/allowedFunctionNames/0"},
      {Id::anthropic, "output_config/format/schema", "tool_choice/name"},
      {Id::bedrock, "outputConfig/textFormat/structure/jsonSchema/schema",
       "toolConfig/toolChoice/tool/name"}};
  for (const auto& [id, schema, tool] : places) {
    const std::string body = call.translated(id, changes);
    EXPECT_EQ(json_at(body, schema),
              id == Id::bedrock ? json::quote(changes.response.text) : changes.response.text);
    EXPECT_EQ(json_at(body, tool), "\"stock\"");
  }
  const std::string unforced =
      call.translated(Id::anthropic, {.quirks = {.unsupported = {Setting::forced_tool}}});
  EXPECT_EQ(json_at(unforced, "tool_choice"), "");
  EXPECT_THAT(json_at(unforced, "system"), HasSubstr("calling the tool stock"));
}

TEST(Translation, FitsSamplingAndReasoningToTheModel) {
  const Call warm = chat_with(R"("temperature":1.50,"top_p":0.9,"stop":"END")");
  EXPECT_EQ(json_at(warm.translated(Id::gemini), "generationConfig"),
            R"({"stopSequences":["END"],"temperature":1.50,"topP":0.9})");
  const std::string claude = warm.translated(Id::anthropic);
  EXPECT_EQ(json_at(claude, "temperature") + json_at(claude, "top_p"), "1");
  EXPECT_EQ(json_at(warm.translated(Id::anthropic, {.quirks = {.unsupported = {Setting::temperature}}}),
                    "temperature"),
            "");

  const Call deep = chat_with(R"("reasoning_effort":"high","max_tokens":8000,"temperature":0)");
  const Changes by_budget{.quirks = {.reasons_by_budget = true}};
  EXPECT_EQ(json_at(deep.translated(Id::gemini), "generationConfig/thinkingConfig"),
            R"({"thinkingLevel":"high"})");
  EXPECT_EQ(json_at(deep.translated(Id::gemini, by_budget), "generationConfig/thinkingConfig/thinkingBudget"),
            "16384");
  EXPECT_EQ(json_at(deep.translated(Id::anthropic), "thinking/type"), "\"adaptive\"");
  const std::string budgeted = deep.translated(Id::anthropic, by_budget);
  EXPECT_EQ(json_at(budgeted, "thinking/budget_tokens") + json_at(budgeted, "temperature"), "6000");
}

TEST(Translation, AddsTheInstructionRepairAndNonceWithoutChangingTheConversation) {
  const Call call = chat_with("", R"({"role":"system","content":"Sys"},{"role":"user","content":"Hi"})");
  const auto conversation = caller_dialect(Id::openai_chat).read_conversation(call.view);
  const ProviderDialect& gemini = provider_dialect(Id::gemini);
  const std::string before = *gemini.write_request(*conversation, {});
  const std::string body = *gemini.write_request(
      *conversation, {.instruction = "More", .nonce = "<n>", .repair = Changes::Repair{"bad", "Fix it"}});
  EXPECT_EQ(json_at(body, "systemInstruction/parts"), R"([{"text":"<n>Sys"},{"text":"More"}])");
  EXPECT_EQ(json_at(body, "contents/1"), R"({"parts":[{"text":"bad"}],"role":"model"})");
  EXPECT_EQ(json_at(body, "contents/2/parts/0/text"), "\"Fix it\"");
  EXPECT_EQ(*gemini.write_request(*conversation, {}), before);
}

TEST(Translation, RefusesWhatItWouldOtherwiseDrop) {
  const std::string hi = R"("messages":[{"role":"user","content":"Hi"})";
  const std::vector<std::tuple<Id, std::string, Id, std::string>> cases{
      {Id::openai_chat, "{" + hi + R"(],"logprobs":true})", Id::gemini, "'logprobs'"},
      {Id::openai_chat, "{" + hi + R"(],"n":2})", Id::anthropic, "one choice"},
      {Id::openai_chat,
       R"({"messages":[{"role":"user","content":[{"type":"file","file":{"file_id":"f"}}]}]})", Id::gemini,
       "uploaded"},
      {Id::openai_chat,
       R"({"messages":[{"role":"user","content":[{"type":"image_url","image_url":{"url":"https://a.test/b.png"}}]}]})",
       Id::bedrock, "link"},
      {Id::openai_responses, R"({"input":"Hi","previous_response_id":"resp_1"})", Id::gemini,
       "'previous_response_id'"},
      {Id::openai_responses, R"({"input":"Hi","tools":[{"type":"web_search"}]})", Id::gemini, "'web_search'"},
      {Id::openai_responses, R"({"input":[{"type":"item_reference","id":"msg_1"}]})", Id::gemini, "'store'"},
      {Id::gemini, R"({"contents":[{"parts":[{"text":"Hi"}]}],"cached_content":"c"})", Id::openai_chat,
       "'cached_content'"},
      {Id::gemini, R"({"contents":[{"parts":[{"fileData":{"mimeType":"image/png","fileUri":"gs://b/o"}}]}]})",
       Id::openai_chat, "link"},
      {Id::gemini, R"({"contents":[{"parts":[{"executableCode":{}}]}]})", Id::anthropic, "'executableCode'"},
      {Id::anthropic, "{" + hi + R"(,{"role":"assistant","content":"{"}]})", Id::openai_chat, "prefilled"},
  };
  for (const auto& [caller, body, provider, reason] : cases) {
    EXPECT_THAT(Call(caller, body).translated(provider),
                ::testing::AllOf(::testing::StartsWith("refused"), HasSubstr(reason)));
  }
}

TEST(Translation, SpellsOutCallsForBedrockWhenNoToolIsOnOffer) {
  const Call call = chat_with(
      "", R"({"role":"assistant","tool_calls":[)" + stock_call("c", "A") + "]}" + stock_result("c", "one"));
  const std::string body = call.translated(Id::bedrock);
  EXPECT_THAT(body, ::testing::AllOf(Not(HasSubstr("tool")), HasSubstr("sku"), HasSubstr("one")));
  EXPECT_EQ(json_at(body, "messages/0/role"), "\"user\"");
}

TEST(Translation, OfARandomConversationThroughEveryDialectAndBackChangesNothing) {
  std::mt19937 random(7);
  const auto text = [&] {
    std::string words = "w";
    for (auto count = random() % 6; count > 0; --count) {
      words += std::array{"\"", "\\", "\n", "é", "😀", "{", " x", "\t"}.at(random() % 8);
    }
    return json::quote(words);
  };
  for (int round = 0; round < 100; ++round) {
    std::string messages =
        R"({"role":"system","content":)" + text() + R"(},{"role":"user","content":)" + text() + "}";
    for (auto turn = random() % 4; turn > 0; --turn) {
      std::string calls;
      std::string results;
      for (auto call = random() % 3; call > 0; --call) {
        const std::string id = "c" + std::to_string(turn * 10 + call);
        calls += (calls.empty() ? "" : ",") + stock_call(id, std::to_string(random()));
        results += R"(,{"role":"tool","tool_call_id":")" + id + R"(","content":)" + text() + "}";
      }
      messages += R"(,{"role":"assistant","content":)" + text() + R"(,"tool_calls":[)";
      messages.append(calls).append("]}").append(results);
      if (calls.empty() || random() % 2 == 0) messages += R"(,{"role":"user","content":)" + text() + "}";
    }
    const Call start = chat_with(stock_tool + R"(,"max_tokens":99,"temperature":0.50)", messages);
    std::array route{Id::openai_responses, Id::gemini, Id::anthropic};
    std::ranges::shuffle(route, random);
    const Call first(route[0], start.translated(route[0]));
    const Call second(route[1], first.translated(route[1]));
    const Call third(route[2], second.translated(route[2]));
    ASSERT_EQ(third.translated(Id::openai_chat), start.translated(Id::openai_chat));
  }
}

}  // namespace
}  // namespace backstop::dialect
