#include "backstop/inspect/call_markup.hpp"

#include "inspect/reading.hpp"

namespace backstop::inspect {
namespace {

using ::testing::ElementsAre;

// Each calls weather({"city":"7","days":2}).
const std::vector<std::string> markups{
    "<tool_call>\n{\"name\": \"weather\", \"arguments\": {\"city\": \"7\", \"days\": 2}}\n</tool_call>",
    R"(<tool_call>{"arguments": {"city": "7", "days": 2}, "name": "weather"})",
    ("<tool_call>\n<function=weather>\n<parameter=city>\n7\n</parameter>\n"
     "<parameter=days>\n2\n</parameter>\n</function>\n</tool_call>"),
    ("<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>7</arg_value>"
     "<arg_key>days</arg_key><arg_value>2</arg_value></tool_call>"),
    R"(<minimax:tool_call><invoke name="weather"><parameter name="city">7</parameter><parameter name="days">2</parameter></invoke></minimax:tool_call>)",
    R"(<｜DSML｜function_calls><｜DSML｜invoke name="weather"><｜DSML｜parameter name="city" string="true">7</｜DSML｜parameter><｜DSML｜parameter name="days" string="false">2</｜DSML｜parameter></｜DSML｜invoke></｜DSML｜function_calls>)",
    ("<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{\"city\":\"7\","
     "\"days\":2}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>"),
    R"(<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{"city":"7","days":2}<|tool_call_end|><|tool_calls_section_end|>)",
    R"(<|start|>assistant<|channel|>commentary to=functions.weather <|constrain|>json<|message|>{"city":"7","days":2}<|call|>)",
    R"(assistantcommentary to=functions.weather json{"city":"7","days":2})",
    R"([TOOL_CALLS]weather[ARGS]{"city":"7","days":2})",
    R"([TOOL_CALLS][{"name":"weather","arguments":{"city":"7","days":2}}])",
    R"(<function=weather>{"city":"7","days":2}</function>)",
    R"(<|python_tag|>{"type":"function","name":"weather","parameters":{"city":"7","days":2}}<|eom_id|>)",
    R"(<|tool_call>call:weather{city:<|"|>7<|"|>,days:2}<tool_call|>)",
    "```tool_code\nprint(default_api.weather(city='7', days=2))\n```",
    R"(default_api.weather(city = "7", days = 2))",
    "call:default_api:weather{city:<ctrl46>7<ctrl46>,days:2}",
    R"(<longcat_tool_call>{"name":"weather","arguments":{"city":"7","days":2}}</longcat_tool_call>)",
    R"(<acme_tool_call>weather<acme_arg_key>city</acme_arg_key><acme_arg_value>7</acme_arg_value><acme_arg_key>days</acme_arg_key><acme_arg_value>2</acme_arg_value></acme_tool_call>)",
    R"(<|START_ACTION|>[{"tool_call_id":"x","tool_name":"weather","parameters":{"city":"7","days":2}}]<|END_ACTION|>)",
    R"([TOOL_REQUEST]{"name":"weather","arguments":{"city":"7","days":2}}[END_TOOL_REQUEST])",
    R"([Tool Use: weather({"city":"7","days":2})])",
    R"(functools[{"name":"weather","arguments":{"city":"7","days":2}}])",
    R"(functions.weather:0{"city":"7","days":2})",
};
constexpr std::string_view the_call = R"(weather({"city":"7","days":2}))";

TEST(CallsInText, BecomeCallsAndLeaveTheProse) {
  for (const std::string& markup : markups) {
    for (const std::string before : {"", "One moment.\n\n", "One moment."}) {
      Reading reading(offered_tools);
      EXPECT_THAT(reading.says(before + markup).calls(), ElementsAre(the_call)) << before << markup;
      EXPECT_EQ(reading.text(), before.substr(0, 11)) << markup;
      EXPECT_EQ(reading.kind(), "none");
      EXPECT_TRUE(reading.reply().rewritten);
      EXPECT_EQ(reading.reply().choices[0].finish, dialect::Finish::tool_calls);
    }
    EXPECT_THAT(Reading(offered_tools).says((markup + "\n").append(markup)).calls(),
                ElementsAre(the_call, the_call))
        << markup;
    EXPECT_THAT(Reading(offered_tools).says("Hm.\n" + markup, "reasoning").calls(), ElementsAre(the_call));
  }
}

TEST(CallsInText, WithoutTagsCountUnlessTheyAreShownAsAnExample) {
  const std::string json = R"({"name":"weather","arguments":{"city":"7","days":2}})";
  for (const std::string& text : std::vector<std::string>{
           json, "[" + json + "]", "```json\n" + json + "\n```",
           R"({"tool_uses":[{"recipient_name":"functions.weather","parameters":{"city":"7","days":2}}]})",
           R"({"type":"tool_use","id":"toolu_x","name":"weather","input":{"city":"7","days":2}})",
           "[weather(city='7', days=2)]", R"(weather{"city":"7","days":2})"}) {
    EXPECT_THAT(Reading(offered_tools).says(text).calls(), ElementsAre(the_call)) << text;
    EXPECT_EQ(Reading(offered_tools).says("Like so:\n" + text).text(), "Like so:\n" + text);
  }
  for (const std::string& text : {"I will look.\n" + json, "Calling:\n" + json + "\n</tool_call>"}) {
    EXPECT_THAT(Reading(offered_tools).says(text).calls(), ElementsAre(the_call)) << text;
  }
  const std::string json_mode = std::string(offered_tools) + R"(,"response_format":{"type":"json_object"})";
  EXPECT_EQ(Reading(json_mode).says(json).text(), json);
}

TEST(CallsInText, MayFollowTalkOfMarkup) {
  const std::string words = "It writes <function=weather>{}</function> to ask, and so do I.";
  Reading reading(offered_tools);
  EXPECT_THAT(reading.says(words + "\n" + markups[0]).calls(), ElementsAre(the_call));
  EXPECT_EQ(reading.text(), words);
}

TEST(CallsInText, MayFollowReasoningThatWasNotParsedEither) {
  Reading reading(offered_tools);
  reading.says(
      R"(<|channel|>analysis<|message|>Look it up.<|end|><|start|>assistant to=functions.weather<|message|>{})");
  EXPECT_THAT(reading.calls(), ElementsAre("weather({})"));
  EXPECT_EQ(reading.text(), "");
}

TEST(MarkupInAName, IsTakenOutWhereTheRestIsAnOfferedTool) {
  const auto name_for = [](const std::string& name) {
    Reading reading(offered_tools);
    reading.whole(
        R"({"choices":[{"finish_reason":"tool_calls","message":{"tool_calls":[{"id":"a","function":{"name":")" +
        name + "\"}}]}}]}");
    return reading.reply().choices[0].parts[0].name;
  };
  for (const char* name : {" weather", "Weather", "functions.weather:0", "default_api.weather",
                           "weather<|channel|>commentary"}) {
    EXPECT_EQ(name_for(name), "weather");
  }
  for (const char* name : {"weather.end", "other.weather", "api.weather", "weather_2"})
    EXPECT_EQ(name_for(name), name);
}

TEST(CallsInText, ThatCannotBeReadForCertainAreMalformed) {
  for (const std::string text :
       {R"(<tool_call>{"name":"weather","arguments":{"city":"Os)", "<function=weather><parameter=city>Oslo",
        "<function=weather><parameter=city>Oslo</parameter>", "<function=weather>{}</function>\nIt is sunny.",
        "Let me look:\n<function=weather>{}</function>\nOne moment.", "to=functions.weather 彩票 {}",
        "You could write <function=weather>{}</function>",
        R"(<|open|>toolscall tool="weather" index="1"<|sep|><|open|>argument key="city")"}) {
    Reading reading(offered_tools);
    EXPECT_EQ(reading.says(text).kind(), "malformed_call") << text;
    EXPECT_TRUE(reading.finding.in_calls && !reading.finding.usable);
  }
  EXPECT_EQ(Reading(offered_tools).says(markups[0] + "\nThat will do.", "reasoning").kind(),
            "malformed_call");
  EXPECT_EQ(Reading(std::string(offered_tools) + R"(,"tool_choice":"none")").says(markups[0]).kind(),
            "malformed_call");
}

const std::vector<std::string> talk{
    "Qwen writes `<function=weather>{}</function>` for that.",
    "Like this:\n```xml\n<function=weather>{}</function>\n```\nSee?",
    "<tool_call> tags wrap a call of weather.",
    "<tool_call>{\"name\":\"other\",\"arguments\":{}}</tool_call> ",
    "If a < b, call: nobody. [weather](https://example.com) ",
    "[weather](https://example.com) has it.",
    "weather (the tool) has it.",
    "<td>weather</td> <svg:rect> <my_tag>weather ",
    "{\"city\": \"weather\"} ",
};

TEST(TalkOfMarkup, IsLeftAlone) {
  std::vector<std::string> texts = talk;
  texts.insert(texts.end(), {"It writes <function=weather>{}</function> to ask.",
                             R"({"name":"weather","age":3})", "Make a call: weather matters.",
                             "weather(city) gives it.", "```python\nweather(city='7')\n```",
                             "Qwen writes:\n<function=weather>{}</function>\nand the server parses that.",
                             "The form is <function=weather>{}</function>."});
  for (const std::string& text : texts) {
    Reading reading(offered_tools);
    EXPECT_EQ(reading.says(text).kind(), "none") << text;
    EXPECT_EQ(reading.text(), text);
    EXPECT_FALSE(reading.reply().rewritten);
  }
  EXPECT_EQ(Reading().says(markups[0]).text(), markups[0]);
}

// How much of `text` a live stream has sent by its end.
std::size_t relayed_of(std::string_view text, std::size_t piece_size) {
  const Reading reading(offered_tools);
  CallMarkupWatch watch(reading.expectation);
  std::size_t relayed = 0;
  for (std::size_t at = 0; at < text.size(); at += piece_size) {
    if (!watch.feed(text.substr(at, piece_size))) relayed = std::min(text.size(), at + piece_size);
  }
  return relayed;
}

TEST(CallMarkupWatch, HoldsBackMarkupAndNothingElseHoweverTheTextIsCut) {
  const std::string prose = "One moment.\n";
  for (const std::size_t size : {1U, 2U, 3U, 4U, 6U, 12U}) {
    for (const std::string& markup : markups)
      EXPECT_EQ(relayed_of(prose + markup, size), prose.size()) << markup;
    for (const std::string& text : talk) EXPECT_EQ(relayed_of(text + " ", size), text.size() + 1) << text;
  }
}

}  // namespace
}  // namespace backstop::inspect
