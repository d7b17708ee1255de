// Requests that a target would refuse as they are, and the policy's own changes.
#include <random>

#include "backstop/core/json_writer.hpp"
#include "backstop/core/text.hpp"
#include "backstop/dialect/restoration.hpp"
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

using ::testing::Contains;
using ::testing::MatchesRegex;

Call greeting_with(Id dialect, const std::string& members) {
  const char* history = R"("messages":[{"role":"user","content":"Hi"}])";
  if (dialect == Id::gemini) history = R"("contents":[{"parts":[{"text":"Hi"}]}])";
  if (dialect == Id::openai_responses) history = R"("input":"Hi")";
  return {dialect, std::string("{") + history + "," + members + "}"};
}

std::string sent_to(Id target, const Call& call, const Changes& changes = {}) {
  return target == call.dialect ? call.edited(changes) : call.translated(target, changes);
}

Reply reply_with(Part part) { return {.choices = {{.parts = {std::move(part)}, .finish = Finish::length}}}; }

TEST(Ceiling, BindsEverySpellingAndEveryCopyOfTheLimit) {
  const std::vector<std::pair<Id, std::string>> cases{
      {Id::openai_chat, R"("max_tokens":90000,"max_completion_tokens":5)"},
      {Id::openai_chat, R"("max_tokens":5,"max_tokens":90000)"},
      {Id::openai_chat, R"("max_tokens":5,"max_tokens":null)"},
      {Id::openai_chat, R"("max_completion_tokens":5,"n_predict":-1)"},
      {Id::openai_chat, R"("max_tokens":5,"Max_Tokens":"90000")"},
      {Id::openai_chat, R"("max_tokens":5,"max_token\u017f":90000)"},
      {Id::openai_responses, R"("max_output_tokens":90000,"max_output_tokens":50)"},
      {Id::anthropic, R"("max_tokens":90000,"max_tokens":5)"},
      {Id::gemini, R"("generationConfig":{"max_output_tokens":90000,"maxOutputTokens":5})"},
      {Id::gemini, R"("generation_config":{"maxOutputTokens":90000},"generationConfig":null)"},
  };
  for (const auto& [dialect, members] : cases) {
    for (const Id target : provider_ids) {
      const std::string body = sent_to(target, greeting_with(dialect, members), {.ceiling = 1000});
      EXPECT_THAT(body, Not(MatchesRegex(".*(90000|:-1|null|refused).*"))) << members;
    }
  }
  const std::string odd_only = greeting_with(Id::openai_chat, R"("n_predict":5)").edited({.ceiling = 1000});
  EXPECT_EQ(json_at(odd_only, "max_completion_tokens"), "5");
}

TEST(ParallelCalls, ThatTheCallerForbadeAreDroppedWhereTheTargetCannotBeTold) {
  const Call call = greeting_with(Id::openai_chat, R"("parallel_tool_calls":false)");
  Reply reply{.choices = {{.parts = {{.kind = PartKind::call}, {.kind = PartKind::call}}}}};
  EXPECT_FALSE(Restoration(call.view, {}, Id::anthropic).apply(reply));
  EXPECT_TRUE(Restoration(call.view, {}, Id::gemini).apply(reply));
  EXPECT_TRUE(!reply.choices[0].parts[0].incomplete && reply.choices[0].parts[1].incomplete);
}

TEST(Adjustments, NameTheGuardsThatATranslationLoses) {
  const auto phrases_for = [](Id dialect, const std::string& members) {
    Adjustments adjustments;
    note_untranslated(greeting_with(dialect, members).view, {.adjustments = &adjustments});
    return adjustments.phrases();
  };
  EXPECT_THAT(phrases_for(Id::gemini, R"("safety_settings":[{"threshold":"BLOCK_LOW_AND_ABOVE"}])"),
              Contains("safety settings left out"));
  EXPECT_TRUE(phrases_for(Id::gemini, R"("safetySettings":[{"threshold":"OFF"}])").empty());
  EXPECT_THAT(phrases_for(Id::openai_responses,
                          R"("tools":[{"type":"custom","name":"a","format":{"type":"grammar"}}])"),
              Contains("tool grammar asked for in words"));
}

TEST(SecondModelField, IsFoundWhereverAHostReadsOne) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"({"model":"a","models":["b"]})", "models"},
      {R"({"model":"a","MODEL":"b"})", "MODEL"},
      {R"({"fallbacks":[{"model":"b"}]})", "fallbacks"},
      {R"({"tools":[{"type":"advisor","model":"b"}]})", "model"},
      {R"({"generation_config":{"routing_config":{}}})", "routing_config"},
      {R"({"requests":[{"model":"a"}],"models":[],"metadata":{"model":"b"}})", ""},
      {R"({"tools":[{"name":"f","parameters":{"properties":{"model":{}}}}]})", ""},
  };
  for (const auto& [body, field] : cases) {
    json::Document document;
    EXPECT_EQ(second_model_field(*document.parse(body)), field) << body;
  }
}

TEST(Params, AreWrittenInEachDialectsOwnWords) {
  Params params;
  params.defaults[Param::temperature] = "0";
  params.set[Param::stop] = R"(["END"])";
  params.drop[static_cast<std::size_t>(Param::top_p)] = true;
  const std::vector<std::tuple<Id, std::string, std::string, std::string>> cases{
      {Id::openai_chat, R"("top_p":0.5,"stop":"x")", "temperature", "stop"},
      {Id::anthropic, R"("top_p":0.5,"max_tokens":9)", "temperature", "stop_sequences"},
      {Id::gemini, R"("generationConfig":{"top_p":0.5})", "generationConfig/temperature",
       "generationConfig/stopSequences"},
  };
  for (const auto& [from, members, unused, ignored] : cases) {
    for (const auto& [to, others, temperature, stop] : cases) {
      const std::string body = sent_to(to, greeting_with(from, members), {.params = &params});
      EXPECT_EQ(json_at(body, temperature), "0") << body;
      EXPECT_EQ(json_at(body, stop), R"(["END"])") << body;
      EXPECT_THAT(body, Not(HasSubstr("0.5")));
    }
  }
  const std::string own = greeting_with(Id::openai_chat, R"("temperature":0.70)").edited({.params = &params});
  EXPECT_EQ(json_at(own, "temperature"), "0.70");
}

TEST(Params, SetReasoningAndTakeAwayWhatClaudeThenRefuses) {
  Params params;
  params.set[Param::reasoning] = R"("low")";
  const std::string claude =
      greeting_with(Id::anthropic, R"("max_tokens":8000,"temperature":0)")
          .edited({.params = &params, .quirks = known_quirks("anthropic", "claude-haiku-4-5")});
  EXPECT_EQ(json_at(claude, "thinking/budget_tokens"), "2048");
  EXPECT_EQ(json_at(claude, "temperature"), "");
  const Call gemini = greeting_with(
      Id::gemini, R"("generation_config":{"thinking_config":{"thinking_budget":9,"include_thoughts":true}})");
  EXPECT_EQ(json_at(gemini.edited({.params = &params}), "generation_config"),
            R"({"thinkingConfig":{"includeThoughts":true,"thinkingLevel":"low"}})");
}

TEST(ExtraBody, IsMergedIntoTheProvidersOwnRequest) {
  const Changes changes{.extra_body =
                            R"({"generationConfig":{"seed":7,"temperature":null},"labels":{"a":"b"}})"};
  for (const Call& call : {greeting_with(Id::gemini, R"("generationConfig":{"temperature":1,"topP":0.5})"),
                           greeting_with(Id::openai_chat, R"("temperature":1,"top_p":0.5)")}) {
    const std::string body = sent_to(Id::gemini, call, changes);
    EXPECT_EQ(json_at(body, "generationConfig"), R"({"seed":7,"topP":0.5})");
    EXPECT_EQ(json_at(body, "labels"), R"({"a":"b"})");
  }
}

TEST(RefusedSettings, AreLeftOutOrAskedForInWordsAndReported) {
  const Call call =
      greeting_with(Id::openai_chat, R"("temperature":0,"vendor_field":1,"tools":[{"function":{"name":"f"}}],
      "tool_choice":{"type":"function","function":{"name":"f"}})");
  for (const Id target : provider_ids) {
    Adjustments adjustments;
    const std::string body = sent_to(
        target, call,
        {.quirks = {.refused = {Setting::temperature, Setting::forced_tool}}, .adjustments = &adjustments});
    EXPECT_THAT(body, HasSubstr("Answer by calling the tool f."));
    EXPECT_THAT(body, Not(MatchesRegex(".*(temperature|tool_choice|toolChoice|ANY).*")));
    EXPECT_EQ(contains(body, "vendor_field"), target == Id::openai_chat);
    EXPECT_THAT(adjustments.phrases(),
                ::testing::ElementsAre("temperature left out", "forced tool asked for in words"));
  }
}

TEST(RefusedSettings, LeaveNoEmptyHolderBehind) {
  const Call call =
      greeting_with(Id::anthropic, R"("thinking":{"type":"adaptive"},"output_config":{"effort":"high"})");
  EXPECT_THAT(call.edited({.quirks = {.refused = {Setting::reasoning}}}),
              Not(MatchesRegex(".*(thinking|output_config).*")));
}

TEST(StopSequences, ThatATargetRefusesAreAppliedToItsReply) {
  const Call call = greeting_with(Id::openai_chat, R"("stop":["\n\n","Observation:"])");
  const Changes changes{.quirks = known_quirks("anthropic", "claude-haiku-4-5")};
  EXPECT_EQ(json_at(call.translated(Id::anthropic, changes), "stop_sequences"), R"(["Observation:"])");
  Reply reply = reply_with({.text = "One.\n\nTwo."});
  EXPECT_TRUE(Restoration(call.view, changes, Id::anthropic).apply(reply));
  EXPECT_EQ(reply.choices[0].parts[0].text, "One.");
  EXPECT_EQ(reply.choices[0].finish, Finish::stop);
  EXPECT_TRUE(Restoration(call.view, {}, Id::openai_chat).empty());
  EXPECT_FALSE(Restoration(call.view, {}, Id::openai_responses).empty());
}

TEST(Names, ThatAreOddAreChangedEverywhereAndComeBack) {
  std::mt19937 random(7);
  const Changes changes{.quirks = {.plain_tool_names = true, .plain_parameter_names = true}};
  for (int round = 0; round < 20; ++round) {
    std::string name = "a.";
    for (auto left = random() % 90; left > 0; --left) name += "aZ9_-./: $"[random() % 10];
    const std::string quoted = json::quote(name);
    std::string request = R"({"messages":[{"role":"user","content":"Hi"},
        {"role":"assistant","tool_calls":[{"id":"c","function":{"name":NAME,"arguments":"{\"ids[]\":1}"}}]},
        {"role":"tool","tool_call_id":"c","content":"ok"}],"tool_choice":{"function":{"name":NAME}},
        "tools":[{"function":{"name":NAME,"parameters":{"properties":{"ids[]":{}},"required":["ids[]"]}}}]})";
    replace_all(request, "NAME", quoted);
    const Call call(Id::openai_chat, request);
    for (const Id target : provider_ids) {
      const std::string body = sent_to(target, call, changes);
      EXPECT_FALSE(contains(body, quoted) || contains(body, "ids[]") || body.starts_with("refused")) << body;
    }
    json::Document sent;
    const json::Value function = (*sent.parse(call.edited(changes)))["tools"].at(0)["function"];
    EXPECT_THAT(std::string(function["name"].str()), MatchesRegex("[A-Za-z][A-Za-z0-9_-]{0,63}"));
    Reply reply =
        reply_with({.kind = PartKind::call,
                    .text = "{" + std::string(function["parameters"]["required"].at(0).raw()) + ":1.50}",
                    .name = std::string(function["name"].str())});
    EXPECT_TRUE(Restoration(call.view, changes, Id::openai_chat).apply(reply));
    EXPECT_EQ(reply.choices[0].parts[0].name, name);
    EXPECT_EQ(reply.choices[0].parts[0].text, R"({"ids[]":1.50})");
  }
}

TEST(Declarations, AreMadePlainWithoutLosingWords) {
  const std::string words = std::string(1100, 'x') + "end";
  const Call call = greeting_with(Id::openai_chat, R"("tools":[{"type":"function","function":{"name":"a"}},
      {"type":"function","function":{"name":"a"}},
      {"type":"function","function":{"name":"b","parameters":{"type":"object"},"description":")" +
                                                       words + R"("}}])");
  const std::string body = call.edited({.quirks = {.plain_declarations = true}});
  EXPECT_EQ(json_at(body, "tools/0/function/parameters/type"), R"("object")");
  EXPECT_EQ(json_at(body, "tools/1/function/description"), json::quote(words.substr(0, 1024)));
  EXPECT_EQ(json_at(body, "tools/1/function/parameters/description"), json::quote(words));
}

// Every result follows its call at once, and every call has one.
void expect_paired(const std::string& chat_body) {
  json::Document document;
  std::vector<std::string_view> open;
  for (const json::Value message : (*document.parse(chat_body))["messages"]) {
    if (message["role"].str() == "tool") {
      ASSERT_EQ(std::erase(open, message["tool_call_id"].str()), 1U) << chat_body;
      continue;
    }
    ASSERT_TRUE(open.empty()) << chat_body;
    for (const json::Value call : message["tool_calls"]) open.push_back(call["id"].str());
  }
  EXPECT_TRUE(open.empty()) << chat_body;
}

TEST(History, InAnyOrderIsMendedWithoutLosingContent) {
  std::mt19937 random(11);
  for (int round = 0; round < 150; ++round) {
    std::string messages = R"({"role":"user","content":"Hi"})";
    const int count = 1 + static_cast<int>(random() % 8);
    for (int at = 0; at < count; ++at) {
      const std::string id = "\"c" + std::to_string(random() % 3) + "\"";
      const std::string content = R"("content":"<)" + std::to_string(at) + R"(>"})";
      const std::array<std::string, 5> heads{
          R"("user",)", R"("system",)", R"("assistant",)", R"("tool","tool_call_id":)" + id + ",",
          R"("assistant","tool_calls":[{"id":)" + id + R"(,"function":{"name":"f","arguments":"{}"}}],)"};
      messages += R"(,{"role":)" + heads[random() % heads.size()] + content;
    }
    const Call call(Id::openai_chat, R"({"messages":[)" + messages + "]}");
    const Changes changes{.quirks = {.rewrite_history = true}};
    expect_paired(call.edited(changes));
    for (const Id target : provider_ids) {
      const std::string body = sent_to(target, call, changes);
      for (int at = 0; at < count; ++at)
        EXPECT_THAT(body, HasSubstr("<" + std::to_string(at) + ">")) << messages;
    }
  }
}

TEST(History, GetsWholeCharactersAndTrueImageTypes) {
  const Call call(Id::anthropic, R"({"max_tokens":9,"messages":[{"role":"user","content":[
      {"type":"text","text":"\ud83d\ude00 \\ud83d \ud83c"},
      {"type":"image","source":{"type":"base64","media_type":"image/jpeg","data":"iVBORw0KGgoAAAAN"}}]}]})");
  for (const Id target : provider_ids) {
    const std::string body =
        sent_to(target, call, {.quirks = {.whole_characters = true, .rewrite_history = true}});
    EXPECT_THAT(body, HasSubstr(R"(\ud83d\ude00 \\ud83d \ufffd)"));
    EXPECT_THAT(body, Not(HasSubstr("jpeg")));
  }
}

TEST(History, WithAMisspelledFieldIsNotMendedIntoSilence) {
  const Call call(Id::openai_chat,
                  R"({"messages":[{"role":"user","content":"Hi"},{"role":"user","contnet":"Why?"}]})");
  EXPECT_THAT(call.edited({.quirks = {.rewrite_history = true}}), HasSubstr("Why?"));
  EXPECT_THAT(call.translated(Id::gemini), HasSubstr("refused"));
}

TEST(CustomToolsAndNamespaces, TravelAsFunctions) {
  const Call call(Id::openai_responses, R"({"input":[
      {"type":"additional_tools","role":"developer","tools":[{"type":"namespace","name":"functions","tools":[
        {"type":"custom","name":"patch","format":{"type":"grammar","syntax":"lark","definition":"start: LINE+"}}]}]},
      {"role":"user","content":"Hi"},
      {"type":"custom_tool_call","call_id":"a","name":"patch","input":"one\ntwo"},
      {"type":"function_call","call_id":"b","namespace":"notes","name":"read","arguments":"{}"},
      {"type":"custom_tool_call_output","call_id":"a","output":"done"},
      {"type":"function_call_output","call_id":"b","output":"none"}],
      "tools":[{"type":"namespace","name":"notes","description":"A diary.","tools":[{"type":"function","name":"read"}]},
               {"type":"web_search","external_web_access":false}]})");
  const std::string body = call.translated(Id::anthropic);
  EXPECT_EQ(json_at(body, "tools/0/name"), R"("notes__read")");
  EXPECT_EQ(json_at(body, "tools/1/input_schema/required"), R"(["input"])");
  EXPECT_THAT(json_at(body, "tools/1/description"), HasSubstr("start: LINE+"));
  EXPECT_THAT(json_at(body, "system"), HasSubstr("A diary."));
  EXPECT_EQ(json_at(body, "messages/1/content/0/input"), R"({"input":"one\ntwo"})");
  EXPECT_EQ(json_at(body, "messages/1/content/1/name"), R"("notes__read")");
  EXPECT_FALSE(needs_translation(call.view, Id::openai_responses, {}));
  EXPECT_TRUE(needs_translation(call.view, Id::openai_responses, {.only_function_tools = true}));
}

TEST(BuiltinTools, AreDroppedOnlyWhereThePolicySaysSo) {
  for (const Call& call :
       {greeting_with(Id::openai_responses, R"("tools":[{"type":"web_search"}])"),
        greeting_with(Id::openai_chat, R"("web_search_options":{})"),
        greeting_with(Id::gemini, R"("tools":[{"googleSearch":{}}])"),
        greeting_with(Id::anthropic, R"("tools":[{"type":"web_search_20250305","name":"web_search"}])")}) {
    EXPECT_THAT(call.translated(Id::bedrock), HasSubstr("builtin_tools: drop"));
    for (const Id target : {Id::bedrock, call.dialect}) {
      Adjustments adjustments;
      const std::string body = sent_to(
          target, call,
          {.drop_builtin_tools = true, .quirks = {.only_function_tools = true}, .adjustments = &adjustments});
      EXPECT_THAT(body, Not(MatchesRegex(".*(earch|tools|refused).*")));
      EXPECT_THAT(adjustments.phrases(), Contains("built-in tools left out"));
    }
  }
}

TEST(ClaudeOnVertex, HasItsVersionInTheBodyAndItsModelInThePath) {
  const Changes vertex{.model = "claude-haiku-4-5", .quirks = known_quirks("vertex", "claude-haiku-4-5")};
  for (const Id caller : caller_ids) {
    const std::string body = sent_to(Id::anthropic, simple_call(caller), vertex);
    EXPECT_EQ(json_at(body, "anthropic_version"), R"("vertex-2023-10-16")");
    EXPECT_EQ(json_at(body, "model"), "");
  }
  const std::string direct =
      greeting_with(Id::anthropic, R"("anthropic_version":"vertex-2023-10-16")").edited({.model = "m"});
  EXPECT_EQ(json_at(direct, "anthropic_version"), "");
  EXPECT_EQ(json_at(direct, "model"), R"("m")");
}

}  // namespace
}  // namespace backstop::dialect
