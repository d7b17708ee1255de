// From a provider's bytes to a reply in standard form, and its verdict.
#include <random>

#include "inspect/reading.hpp"

namespace backstop::inspect {
namespace {

using dialect::Id;
using ::testing::ElementsAre;
using Events = std::vector<std::string>;

const std::string with_tools(offered_tools);
const std::string streamed_with_tools = with_tools + R"(,"stream":true)";
const std::string in_json = R"("response_format":{"type":"json_object"})";

std::string delta(const std::string& members) { return R"({"choices":[{"delta":{)" + members + "}}]}"; }
std::string ending(const std::string& reason) {
  return R"({"choices":[{"delta":{},"finish_reason":")" + reason + "\"}]}";
}
std::string whole_call(int index, const std::string& id, const std::string& arguments) {
  return delta(R"("tool_calls":[{"index":)" + std::to_string(index) + R"(,"id":")" + id +
               R"(","type":"function","function":{"name":"weather","arguments":)" + json::quote(arguments) +
               "}}]");
}
Events call_in_pieces(const Events& pieces) {
  Events events{whole_call(0, "a", "")};
  for (const std::string& piece : pieces) {
    events.push_back(
        delta(R"("tool_calls":[{"index":0,"function":{"arguments":)" + json::quote(piece) + "}}]"));
  }
  events.push_back(ending("tool_calls"));
  return events;
}

TEST(Arguments, ArriveOnceHoweverTheyAreRepeated) {
  const std::string whole = R"({"city":{"city":"}{"}})";
  const std::vector<Events> streams{{whole, whole},
                                    {"{}", whole},
                                    {whole, "{}"},
                                    {R"({"city":)", R"({"city":"}{"}})", R"({"city": {"city": "}{"}})"},
                                    {"{", R"({"ci)", R"({"city":)", R"({"city":{)", whole},
                                    {R"({"city":)", R"({"city":{"c)", whole},
                                    {R"({"city": {"ci)", whole},
                                    {json::quote(whole)}};
  for (const Events& pieces : streams) {
    for (const std::string& request : {with_tools, streamed_with_tools}) {
      Reading reading(request);
      EXPECT_THAT(reading.stream(call_in_pieces(pieces)).calls(), ElementsAre("weather(" + whole + ")"))
          << pieces[0];
      EXPECT_TRUE(reading.reply().rewritten && !reading.finding.failure);
    }
  }
}

TEST(Arguments, InOrdinaryPiecesAreLeftAsTheyCame) {
  const std::string whole = R"({"a":{"a":{"a":[{"a":"{{}{"},{}]}}})";
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    Events pieces;
    for (std::size_t at = 0; at < whole.size(); at += pieces.back().size()) {
      pieces.push_back(whole.substr(at, 1 + random() % 10));
    }
    Reading reading(streamed_with_tools);
    ASSERT_THAT(reading.stream(call_in_pieces(pieces)).calls(), ElementsAre("weather(" + whole + ")"));
    ASSERT_FALSE(reading.reply().rewritten);
  }
}

TEST(Arguments, OfSeveralCallsThatRanTogetherAreToldApart) {
  EXPECT_THAT(Reading(with_tools).stream(call_in_pieces({R"({"city":"A"})", R"({"city":"B"})"})).calls(),
              ElementsAre(R"(weather({"city":"A"}))", R"(weather({"city":"B"}))"));
}

TEST(Arguments, ThatMayBePiecesOrDraftsOfOneCallAreAFailureThatStreamingMayHaveCaused) {
  Reading reading(with_tools);
  ASSERT_EQ(reading.stream(call_in_pieces({R"({"city":"A"})", R"({"days":2})"})).kind(), "invalid_json");
  ASSERT_EQ(reading.stream(call_in_pieces({R"({"city":"A"})", R"({"city":"AB"})"})).kind(), "invalid_json");
  EXPECT_TRUE(reading.reader->stream_may_be_at_fault(*reading.finding.failure));
  EXPECT_FALSE(reading.reader->stream_may_be_at_fault({.kind = FailureKind::loop}));
}

TEST(Calls, ThatShareAnIndexOrAnIdAreToldApart) {
  const std::string first = R"({"city":"A"})";
  const std::string second = R"({"city":"B"})";
  for (const auto& [index, id] : {std::pair(0, "b"), {1, "a"}, {0, "a"}, {5, "b"}, {1, ""}}) {
    Reading reading(streamed_with_tools);
    reading.stream({whole_call(0, "a", first), whole_call(index, id, second), ending("tool_calls")});
    ASSERT_THAT(reading.calls(), ElementsAre("weather(" + first + ")", "weather(" + second + ")"));
    EXPECT_NE(reading.reply().choices[0].parts[1].id, "a");
    EXPECT_TRUE(reading.reply().rewritten);
  }
  Reading twice(streamed_with_tools);
  EXPECT_EQ(
      twice.stream({whole_call(0, "a", first), whole_call(1, "a", first), ending("stop")}).calls().size(),
      1U);
}

TEST(Calls, StayOneDespiteANewIdOnEachPieceOrAnEmptyCallAfterThem) {
  const std::string empty =
      delta(R"("tool_calls":[{"index":1,"id":"","function":{"name":"","arguments":""}}])");
  Reading reading(streamed_with_tools);
  reading.stream(
      {whole_call(0, "a", R"({"city":)"), whole_call(0, "b", R"("A"})"), empty, ending("tool_calls")});
  EXPECT_THAT(reading.calls(), ElementsAre(R"(weather({"city":"A"}))"));
}

TEST(Calls, ThatSkipTheEventsThatClientsReadAreWrittenAnew) {
  const std::vector<std::pair<Id, Events>> streams{
      {Id::anthropic,
       {R"({"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"a","name":"weather","input":{"days":2}}})",
        R"({"type":"content_block_stop","index":0})",
        R"({"type":"message_delta","delta":{"stop_reason":"tool_use"}})", R"({"type":"message_stop"})"}},
      {Id::openai_responses,
       {R"({"type":"response.completed","response":{"output":[{"type":"function_call","call_id":"a","name":"weather","arguments":"{\"days\":2}"}]}})"}}};
  for (const auto& [dialect, events] : streams) {
    Reading reading(streamed_with_tools, dialect);
    EXPECT_THAT(reading.stream(events).calls(), ElementsAre(R"(weather({"days":2}))"));
    EXPECT_TRUE(reading.reply().rewritten);
  }
}

TEST(ResponsesText, OutsideAnyItemIsWrittenAnew) {
  Reading reading(R"("stream":true)", Id::openai_responses);
  EXPECT_TRUE(reading.stream({R"({"type":"response.output_text.delta","delta":"Hi"})"}).reply().rewritten);
}

TEST(Calls, ThatAreEmptyAreNone) {
  const Events events{delta(R"("content":"Hi","tool_calls":[{"index":0,"id":"","function":{"name":""}}])"),
                      ending("stop")};
  for (const std::string& request : {with_tools, streamed_with_tools}) {
    Reading reading(request);
    EXPECT_EQ(reading.stream(events).kind(), "none");
    EXPECT_TRUE(reading.reply().rewritten && reading.calls().empty());
  }
}

TEST(AnthropicBlocks, ThatShareAnIndexAreAllKept) {
  Events events;
  for (const std::string text : {"a", "b"}) {
    events.push_back(R"({"type":"content_block_start","index":0,"content_block":{"type":"text","text":")" +
                     text + "\"}}");
    events.emplace_back(R"({"type":"content_block_stop","index":0})");
  }
  events.insert(events.end(),
                {R"({"type":"message_delta","delta":{"stop_reason":"stop"}})", R"({"type":"message_stop"})"});
  for (const bool stream : {false, true}) {
    Reading reading(stream ? R"("stream":true)" : "", Id::anthropic);
    reading.expectation.translated = false;
    EXPECT_EQ(reading.stream(events).text(), "ab");
    EXPECT_EQ(reading.reply().rewritten, stream);
  }
}

TEST(Calls, LoseAnIdThatTheHistoryHas) {
  Reading reading(with_tools + R"(,"messages":[{"role":"assistant","tool_calls":[{"id":"call_0"}]}])");
  reading.stream({whole_call(0, "call_0", "{}"), whole_call(1, "call_1", "{}"), ending("tool_calls")});
  EXPECT_EQ(reading.reply().choices[0].parts[0].id, "");
  EXPECT_EQ(reading.reply().choices[0].parts[1].id, "call_1");
  EXPECT_TRUE(reading.reply().rewritten);
}

TEST(FinishReasons, OfAHostsOwnAreUnderstoodAndWrittenAnew) {
  const std::string text = delta(R"("content":"Hi")");
  for (const auto& [reason, kind] : {std::pair("end", "none"),
                                     {"STOP", "none"},
                                     {"endTurn", "none"},
                                     {"FINISH_REASON_STOP", "none"},
                                     {"sensitive", "filtered"},
                                     {"network_error", "unavailable"},
                                     {"novel", "unavailable"},
                                     {"function_call_filter: MALFORMED_FUNCTION_CALL", "malformed_call"}}) {
    Reading reading(R"("stream":true)");
    EXPECT_EQ(reading.stream({text, ending(reason)}).kind(), kind) << reason;
    EXPECT_TRUE(reading.reply().rewritten);
  }
  Reading whole;
  EXPECT_FALSE(whole.stream({text, ending("eos")}).reply().rewritten);
  EXPECT_THAT(std::string(whole.reader->body()), ::testing::HasSubstr(R"("finish_reason":"stop")"));
  EXPECT_EQ(Reading().stream({ending("model_context_window_exceeded")}).kind(), "context_length");
  EXPECT_EQ(Reading(with_tools).stream({text, ending("tool_calls")}).kind(), "malformed_call");
  EXPECT_EQ(Reading().stream({text, ending("tool_calls")}).reply().choices[0].finish, dialect::Finish::stop);
}

TEST(AReplyWithoutAFinishReason, PassesOnlyIfItIsEvidentlyWhole) {
  const auto body = [](const std::string& text, int tokens) {
    return R"({"choices":[{"message":{"content":)" + json::quote(text) +
           R"(}}],"usage":{"completion_tokens":)" + std::to_string(tokens) + "}}";
  };
  EXPECT_EQ(Reading().whole(body("The sum is", 3)).kind(), "unavailable");
  EXPECT_EQ(Reading().whole(body("Wait.........", 0)).kind(), "unavailable");
  EXPECT_EQ(Reading().whole(body("The sum is 4.", 5)).kind(), "none");
  EXPECT_EQ(Reading(in_json).whole(body("{}", 0)).kind(), "none");
}

TEST(AStreamWithoutAFinishReason, FailsOnlyIfItStopsInMidSentence) {
  const auto kind_of = [](const std::string& text) {
    return Reading().stream({delta("\"content\":" + json::quote(text)), "[DONE]"}).kind();
  };
  EXPECT_EQ(kind_of("The first step is to"), "unreachable");
  for (const char* text :
       {"The first step is done.", "New York", "The sum is 42", "Buy:\n- two loaves of bread"}) {
    EXPECT_EQ(kind_of(text), "none") << text;
  }
}

TEST(AnEmptyAnswer, IsAFailureUnlessAStopSequenceCanExplainIt) {
  EXPECT_EQ(Reading().says("").kind(), "empty");
  EXPECT_EQ(Reading(R"("stop":["\n"])").says("").kind(), "none");
  const std::string lost =
      R"({"choices":[{"finish_reason":"stop","message":{"content":""}}],"usage":{"completion_tokens":200}})";
  EXPECT_EQ(Reading(R"("stop":["\n"])").whole(lost).kind(), "empty");
  EXPECT_EQ(
      Reading(R"("stop":"x")", Id::anthropic).whole(R"({"content":[],"stop_reason":"end_turn"})").kind(),
      "empty");
}

TEST(Reasoning, IsTheAnswerWhereNothingElseCameAndItIsNoDeliberation) {
  EXPECT_EQ(Reading(in_json).says(R"({"a":1})", "reasoning_content").text(), R"({"a":1})");
  EXPECT_EQ(Reading().says("It is sunny.", "reasoning").text(), "It is sunny.");
  EXPECT_EQ(Reading().says("The user asks.</think>\nSunny.", "reasoning").text(), "Sunny.");
  EXPECT_EQ(Reading().says("The user asks about rain. Let me see.", "reasoning").kind(), "empty");
  EXPECT_EQ(Reading(in_json).says("It is one.\n{\"a\":1}", "reasoning").text(), R"({"a":1})");
  EXPECT_EQ(Reading(in_json).says(R"(Perhaps {"a":1})", "reasoning").kind(), "empty");
  EXPECT_EQ(Reading().stream({delta(R"("reasoning":"It is")"), ending("length")}).text(), "");
}

TEST(Silence, AfterTextIsAStallOnlyWithoutTools) {
  for (const auto& [members, steady] : {std::pair(std::string(), true),
                                        {with_tools, false},
                                        {with_tools + R"(,"tool_choice":"none")", true}}) {
    EXPECT_EQ(Reading(members).stream({delta(R"("content":"Hi")")}).reader->expects_steady_output(), steady);
  }
}

TEST(AnEnforcedLimit, EndsTheStreamAsTheProviderWould) {
  Reading reading;
  reading.expectation.enforced_limit = 20;
  Events events;
  for (int word = 0; word < 200; ++word)
    events.push_back(delta(R"("content":" w)" + std::to_string(word * 7919) + "\""));
  EXPECT_EQ(reading.stream(events).kind(), "truncated");
  EXPECT_LT(reading.text().size(), 300U);
  EXPECT_TRUE(reading.reply().rewritten);
}

std::string output_message(const std::string& id, const std::string& text,
                           const std::string& phase = "final_answer") {
  return R"({"type":"message","id":")" + id + R"(","phase":")" + phase +
         R"(","content":[{"type":"output_text","text":)" + json::quote(text) + "}]}";
}
std::string completed(const std::string& items) {
  return R"({"type":"response.completed","response":{"status":"completed","output":[)" + items + "]}}";
}

TEST(ResponsesText, ArrivesOnceHoweverItsEventsAreNumbered) {
  const auto event = [](const std::string& type, const std::string& place) {
    return R"({"type":"response.output_text.)" + type + R"(","delta":"Hi","text":"Hi",)" + place + "}";
  };
  const std::string thought =
      R"({"type":"response.output_item.done","output_index":0,"item":{"type":"reasoning"}})";
  const std::vector<Events> streams{
      {event("delta", R"("output_index":0,"content_index":1)")},
      {event("delta", R"("output_index":0)"), event("done", R"("output_index":0,"content_index":1)")},
      {event("delta", R"("output_index":0,"item_id":"x")"),
       event("done", R"("output_index":1,"item_id":"x")")},
      {event("delta", R"("output_index":3,"item_id":"x")"),
       event("done", R"("output_index":3,"item_id":"y")")},
      {thought, event("delta", R"("output_index":1,"item_id":"x")")}};
  for (Events events : streams) {
    events.push_back(completed(output_message("m", "Hi")));
    EXPECT_EQ(Reading({}, Id::openai_responses).stream(events).text(), "Hi") << events[0];
  }
  for (const char* members : {"", R"("stream":true)"}) {
    Reading native(members, Id::openai_responses);
    native.expectation.translated = false;
    EXPECT_EQ(native.stream({streams[0][0], completed("")}).text(), "Hi");
    EXPECT_TRUE(native.reply().rewritten);
  }
}

TEST(Commentary, IsNeverTheAnswer) {
  const Events events{
      completed(output_message("a", R"({"a":1})", "commentary") + "," + output_message("b", R"({"a":2})"))};
  for (const std::string& members : {in_json, std::string(), with_tools}) {
    EXPECT_EQ(Reading(members, Id::openai_responses).stream(events).text(), R"({"a":2})");
  }
  Reading native(in_json, Id::openai_responses);
  native.expectation.translated = false;
  EXPECT_EQ(native.stream(events).kind(), "none");
  EXPECT_TRUE(native.finding.amendments.empty() && !native.reply().rewritten);
}

TEST(AnIncompleteBlock, IsNoPartOfTheReply) {
  const Events events{
      R"({"type":"content_block_start","index":0,"content_block":{"type":"tool_use","id":"t","name":"weather","input":{}}})",
      R"({"type":"content_block_delta","index":0,"delta":{"partial_json":"{\"ci"}})",
      R"({"type":"content_block_stop","index":0,"incomplete":true})",
      R"({"type":"content_block_start","index":0,"content_block":{"type":"text","text":"Hi"}})",
      R"({"type":"message_delta","delta":{"stop_reason":"end_turn"}})",
      R"({"type":"message_stop"})"};
  for (const bool translated : {false, true}) {
    Reading reading(with_tools, Id::anthropic);
    reading.expectation.translated = translated;
    EXPECT_TRUE(reading.stream(events).calls().empty());
    EXPECT_EQ(reading.kind(), "none");
    EXPECT_EQ(reading.reply().choices[0].finish, dialect::Finish::stop);
  }
}

TEST(Usage, OfAStreamThatIsCutOffSaysWhatWasReported) {
  Events events{
      R"({"type":"message_start","message":{"usage":{"input_tokens":5,"output_tokens":1,"cache_creation_input_tokens":30,"cache_creation":{"ephemeral_1h_input_tokens":20}}}})",
      R"({"type":"content_block_start","index":0,"content_block":{"type":"text","text":"Hello"}})"};
  const dialect::Reply cut = Reading({}, Id::anthropic).stream(events).reply();
  EXPECT_TRUE(cut.usage.input_reported && !cut.usage.output_reported);
  EXPECT_EQ(cut.usage.input, 35);
  EXPECT_EQ(cut.usage.cache_written_1h, 20);
  EXPECT_EQ(cut.output_bytes, 5U);
  events.emplace_back(
      R"({"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":2}})");
  EXPECT_TRUE(Reading({}, Id::anthropic).stream(events).reply().usage.output_reported);

  const std::string counted =
      R"({"candidates":[{"content":{"parts":[{"text":"a"}]}}],"usageMetadata":{"promptTokenCount":3,"candidatesTokenCount":1}})";
  const std::string uncounted = R"({"candidates":[{"content":{"parts":[{"text":"b"}]}}]})";
  EXPECT_TRUE(Reading({}, Id::gemini).stream({counted}).reply().usage.output_reported);
  EXPECT_FALSE(Reading({}, Id::gemini).stream({counted, uncounted}).reply().usage.output_reported);
  EXPECT_FALSE(Reading().stream({delta(R"("content":"Hi")")}).reply().usage.input_reported);
}

TEST(FramesOfOnePattern, GiveWhatParsingEachWouldGive) {
  const Events texts{
      "a",  "b",   "", " c", R"(\")", R"(\\)", R"(\n)", "é", R"(\ud83d)", R"(\ude00)", R"(a","refusal":"no)",
      "\t", "\xff"};
  std::mt19937 random(2);
  for (int round = 0; round < 400; ++round) {
    Events alike;
    Events unlike;  // each with a member of its own, which only a parser gets past
    for (int frame = 0; frame < 8; ++frame) {
      const std::string& text = texts[random() % (texts.size() - (round % 4 == 0 ? 0 : 3))];
      const std::string field = random() % 6 == 0 ? "reasoning" : "content";
      std::string rest = R"("choices":[{"delta":{")" + field;
      rest.append(R"(":")").append(text).append(R"("}}],"obfuscation":")").append(random() % 3, 'x') += "\"}";
      alike.push_back("{" + rest);
      unlike.push_back(R"({"p":)" + std::to_string(frame) + "," + rest);
    }
    alike.push_back(ending("stop"));
    unlike.push_back(ending("stop"));
    for (const char* members : {"", R"("stream":true)"}) {
      Reading matched(members);
      Reading parsed(members);
      ASSERT_EQ(matched.stream(alike).kind(), parsed.stream(unlike).kind());
      ASSERT_EQ(matched.reader->body(), parsed.reader->body());
      if (parsed.finding.failure) continue;
      ASSERT_EQ(matched.text(), parsed.text());
    }
  }
}

TEST(GroundingSources, AreAllKeptAndNoneTwice) {
  const auto chunk = [](const std::string& sources) {
    return R"({"candidates":[{"finishReason":"STOP","content":{"parts":[{"text":"a"}]},"groundingMetadata":{"groundingChunks":[)" +
           sources + "]}}]}";
  };
  for (const char* later : {"2,3", "1,2,3"}) {
    Reading reading({}, Id::gemini);
    reading.expectation.translated = false;
    EXPECT_THAT(std::string(reading.stream({chunk("1"), chunk(""), chunk(later)}).reader->body()),
                ::testing::HasSubstr("[1,2,3]"));
  }
}

}  // namespace
}  // namespace backstop::inspect
