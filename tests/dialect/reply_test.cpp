// Decoding, assembling and writing replies.
#include "backstop/core/text.hpp"
#include "backstop/dialect/providers_fields.hpp"
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

using ::testing::ElementsAre;

std::string chunk(const std::string& delta, const std::string& more = {}) {
  return R"({"id":"c","choices":[{"index":0,"delta":)" + delta + more + "}]}";
}
std::string call_chunk(const std::string& call) { return chunk(R"({"tool_calls":[)" + call + "]}"); }
std::string candidate(const std::string& part, const std::string& more = {}) {
  return R"({"candidates":[{"content":{"role":"model","parts":[)" + part + "]}" + more + "}]}";
}

std::string body_ending_in(Id id, const std::string& reason) {
  if (id == Id::openai_chat)
    return R"({"choices":[{"message":{"content":"a"},"finish_reason":")" + reason + "\"}]}";
  if (id == Id::gemini) return candidate(R"({"text":"a"})", R"(,"finishReason":")" + reason + "\"");
  if (id == Id::anthropic) return R"({"content":[],"stop_reason":")" + reason + "\"}";
  if (id == Id::bedrock) return R"({"stopReason":")" + reason + "\"}";
  return R"({"status":"incomplete","output":[],"incomplete_details":{"reason":")" + reason + "\"}}";
}

TEST(Finishes, MeanWhatTheProviderSaysAndAnUnknownOneIsNoStop) {
  const std::vector<std::tuple<Id, std::string, Finish>> cases{
      {Id::openai_chat, "content_filter", Finish::filtered},
      {Id::openai_chat, "repetition", Finish::repetition},
      {Id::openai_chat, "insufficient_system_resource", Finish::error},
      {Id::openai_responses, "max_output_tokens", Finish::length},
      {Id::gemini, "RECITATION", Finish::filtered},
      {Id::gemini, "MODEL_ARMOR", Finish::refusal},
      {Id::gemini, "CONTINUATION", Finish::paused},
      {Id::gemini, "MALFORMED_FUNCTION_CALL", Finish::malformed_call},
      {Id::gemini, "MISSING_THOUGHT_SIGNATURE", Finish::bad_request},
      {Id::anthropic, "pause_turn", Finish::paused},
      {Id::anthropic, "schema_enforcement_failed", Finish::malformed_output},
      {Id::anthropic, "model_context_window_exceeded", Finish::context_full},
      {Id::bedrock, "guardrail_intervened", Finish::refusal},
      {Id::bedrock, "content_filtered", Finish::filtered}};
  for (const auto& [id, reason, finish] : cases)
    EXPECT_EQ(decode_body(id, body_ending_in(id, reason)).choice().finish, finish) << reason;
  for (const Id id : provider_ids)
    EXPECT_EQ(decode_body(id, body_ending_in(id, "novel")).choice().finish, Finish::unknown);
  EXPECT_EQ(decode_body(Id::gemini, R"({"promptFeedback":{"blockReason":"OTHER"}})").choice().finish,
            Finish::refusal);
  EXPECT_EQ(decode_body(Id::openai_chat, R"({"choices":[{"message":{"refusal":"No"}}]})").choice().finish,
            Finish::refusal);
}

TEST(Junk, InsideA200IsUnavailable) {
  for (const Id id : provider_ids) {
    for (const char* body :
         {"", "<html>", "[]", "{}", R"({"choices":null})", R"({"error":{"message":"Oops"}})"}) {
      const auto failure = decode_body(id, body).failure;
      EXPECT_TRUE(failure && failure->kind == FailureKind::unavailable) << label_of(id) << body;
    }
  }
  EXPECT_TRUE(decode_stream(Id::openai_chat, "data: [DONE]\n\n").failure);
  EXPECT_TRUE(decode_stream(Id::gemini, "data: {\"cand\n\n").failure);
  EXPECT_TRUE(
      decode_stream(Id::openai_chat, sse_of({R"({"choices":[{"index":4000000000,"finish_reason":"stop"}]})"}))
          .failure);
}

TEST(StreamErrors, KeepTheirKind) {
  const std::vector<std::tuple<Id, std::string, FailureKind>> cases{
      {Id::gemini, sse_of({candidate(R"({"text":"a"})")}) + "{\n \"error\": {\n \"code\": 503\n }\n}\n",
       FailureKind::unavailable},
      {Id::openai_chat, sse_of({R"({"error":{"code":429,"message":"Slow"}})"}), FailureKind::rate_limited},
      {Id::openai_responses, sse_of({R"({"type":"error","code":"insufficient_quota","message":"No"})"}),
       FailureKind::quota},
      {Id::openai_responses,
       sse_of({R"({"type":"response.failed","response":{"error":{"code":"rate_limit_exceeded"}}})"}),
       FailureKind::rate_limited},
      {Id::anthropic, sse_of({R"({"type":"error","error":{"type":"overloaded_error"}})"}),
       FailureKind::unavailable},
      {Id::bedrock, event_stream_message(":exception-type", "throttlingException", R"({"message":"Slow"})"),
       FailureKind::rate_limited}};
  for (const auto& [id, bytes, kind] : cases) {
    const auto failure = decode_stream(id, bytes).failure;
    EXPECT_TRUE(failure && failure->kind == kind) << bytes;
  }
}

const Reply sample{.origin = Id::bedrock,
                   .choices = {{{{PartKind::reasoning, "Hm"},
                                 {PartKind::text, "One moment."},
                                 {PartKind::call, "{\n\"n\": 1.10}", "a", "f"},
                                 {PartKind::call, "", "", "g"}},
                                Finish::tool_calls}},
                   .usage = {10, 7, 4, 0, 2}};

TEST(WrittenStreams, AreCompleteOnlyOnceTheyHaveSaidHowTheyEnd) {
  for (const Id id : caller_ids) {
    const std::string stream = stream_of(sample, simple_call(id), 4);
    const Decoded whole = decode_stream(id, stream, 1);
    EXPECT_TRUE(whole.complete && !whole.failure);
    EXPECT_THAT(whole.calls(), ElementsAre(R"(f({"n":1.10}))", "g({})"));
    for (std::size_t size = 0; size < stream.size(); size += 37) {
      const Decoded cut = decode_stream(id, stream.substr(0, size));
      if (cut.failure || !cut.complete) continue;
      EXPECT_EQ(cut.text(), "One moment.");
      EXPECT_EQ(cut.calls(), whole.calls());
    }
  }
}

TEST(WrittenStreams, SurviveKeepAlivesAndEndInAnErrorAtAnyPoint) {
  for (const Id id : caller_ids) {
    for (const bool after_text : {false, true}) {
      const Call call = simple_call(id);
      const auto writer = caller_dialect(id).make_stream_writer(call.view);
      std::string out;
      writer->keep_alive(out);
      if (after_text) writer->write({.text = "a"}, Id::bedrock, out);
      writer->keep_alive(out);
      writer->fail({504, "timeout", "Too slow"}, out);
      const auto failure = decode_stream(id, out).failure;
      EXPECT_TRUE(failure && failure->detail == "Too slow") << out;
    }
  }
}

TEST(WrittenStreams, ForGeminiCanBeOneArrayThatOnlySuccessCloses) {
  Call call = simple_call(Id::gemini);
  call.view.stream_as_array = true;
  EXPECT_EQ(json_at(stream_of(sample, call), "-1/candidates/0/finishReason"), "\"STOP\"");
  const auto writer = caller_dialect(Id::gemini).make_stream_writer(call.view);
  std::string out;
  writer->keep_alive(out);
  writer->relay({.data = "{\n}"}, out);
  writer->fail({502, "unreachable", "Cut"}, out);
  EXPECT_FALSE(json::Document().parse(out));
  EXPECT_EQ(json_at(out + "]", "1/error/code"), "502");
}

TEST(ChatStream, TellsCallsApartHoweverAServerNumbersThem) {
  const std::vector<std::vector<std::string>> streams{
      {R"({"index":1,"id":"a","function":{"name":"f","arguments":"{\"n\""}})",
       R"({"index":2,"id":"b","function":{"name":"g"}})", R"({"index":1,"function":{"arguments":":1}"}})"},
      {R"({"index":0,"id":"a","function":{"name":"f","arguments":"{\"n\":1}"}})",
       R"({"index":0,"id":"b","function":{"name":"g"}})"},
      {R"({"function":{"name":"f","arguments":"{\"n\":1}"}})",
       R"({"function":{"name":"g","arguments":"{}"}})"},
      {R"({"id":"a","function":{"name":"f","arguments":"{\"n\""}})",
       R"({"id":"a","function":{"name":"f","arguments":":1}"}})",
       R"({"id":"b","function":{"name":"g","arguments":{}}})"}};
  for (const auto& pieces : streams) {
    std::vector<std::string> events;
    std::ranges::transform(pieces, std::back_inserter(events), call_chunk);
    const Decoded decoded = decode_stream(Id::openai_chat, sse_of(events) + sse_of({"[DONE]"}));
    EXPECT_THAT(decoded.calls(), ElementsAre(R"(f({"n":1}))", "g({})")) << pieces[0];
    EXPECT_EQ(decoded.choice().finish, Finish::tool_calls);
    EXPECT_EQ(decode_body(Id::openai_chat, decoded.assembled).calls(), decoded.calls());
  }
}

TEST(ChatStream, IsRelayedWithItsTrueFinishAndOneDone) {
  const Call call = simple_call(Id::openai_chat);
  const auto writer = caller_dialect(call.dialect).make_stream_writer(call.view);
  const std::string calls = call_chunk(R"({"index":0,"function":{"name":"stop"}})");
  std::string out;
  writer->relay({.data = calls}, out);
  writer->relay({.data = chunk("{}", R"(,"finish_reason":"stop")")}, out);
  writer->end_relay(out);
  writer->end_relay(out);
  EXPECT_EQ(out, sse_of({calls, chunk("{}", R"(,"finish_reason":"tool_calls")"), "[DONE]"}));
}

TEST(ChatStream, AssemblesToTheWholeReply) {
  const Decoded decoded = decode_stream(
      Id::openai_chat,
      sse_of(
          {R"({"id":"","created":0,"choices":[],"prompt_filter_results":[1]})",
           R"({"id":"c","created":5,"object":"chat.completion.chunk","obfuscation":"x","usage":null,"choices":[
          {"index":1,"delta":{"role":"assistant","content":"B"},"finish_reason":"length"},
          {"index":0,"delta":{"role":"assistant","content":"\ud83d","refusal":null},"logprobs":{"content":[1.0]}}]})",
           chunk(R"({"content":"\ude00","annotations":[{}]})",
                 R"(,"logprobs":{"content":[2]},"finish_reason":"stop","novel":1)"),
           R"({"id":"","choices":[],"usage":{"total_tokens":3}})"}));
  EXPECT_EQ(canonical(decoded.assembled), canonical(R"({"id":"c","created":5,"object":"chat.completion",
      "prompt_filter_results":[1],"usage":{"total_tokens":3},"choices":[
      {"index":0,"message":{"role":"assistant","content":"😀","refusal":null,"annotations":[{}]},
       "logprobs":{"content":[1.0,2]},"finish_reason":"stop","novel":1},
      {"index":1,"message":{"role":"assistant","content":"B"},"finish_reason":"length"}]})"));
}

TEST(GeminiStream, AssemblesToTheWholeReply) {
  const Decoded decoded = decode_stream(
      Id::gemini, sse_of({candidate(R"({"text":""})"), candidate(R"({"text":"H","thought":true})"),
                          candidate(R"({"text":"m","thought":true})"),
                          candidate(R"({"text":"A"})", R"(,"citationMetadata":{"citations":[1]})"),
                          candidate(R"({"text":"B"})", R"(,"citationMetadata":{"citations":[2]})"),
                          candidate(R"({"text":"","thoughtSignature":"S"})", R"(,"finishReason":"STOP")")}));
  EXPECT_EQ(canonical(decoded.assembled),
            canonical(candidate(R"({"text":"Hm","thought":true},{"text":"AB","thoughtSignature":"S"})",
                                R"(,"citationMetadata":{"citations":[1,2]},"finishReason":"STOP")")));
}

TEST(GeminiStream, PutsArgumentsTogetherFromTheirPaths) {
  const auto piece = [](const std::string& path, const std::string& value) {
    return candidate(R"({"functionCall":{"willContinue":true,"partialArgs":[{"jsonPath":")" + path + "\"," +
                     value + "}]}}");
  };
  const Decoded decoded = decode_stream(
      Id::gemini,
      sse_of({candidate(R"({"functionCall":{"name":"f","willContinue":true}})"),
              piece("$.a[0].b", R"("stringValue":"x")"), piece("$.a[0].b", R"("stringValue":"y")"),
              piece("$['c.d']", R"("numberValue":1.0)"), piece("$.e", R"("nullValue":null)"),
              candidate(R"({"functionCall":{}})", R"(,"finishReason":"STOP")")}));
  EXPECT_THAT(decoded.calls(), ElementsAre(R"(f({"a":[{"b":"xy"}],"c.d":1.0,"e":null}))"));
  EXPECT_EQ(decode_body(Id::gemini, decoded.assembled).calls(), decoded.calls());
}

TEST(GeminiStream, IsNotFinishedByAStopThatMoreTextFollows) {
  EXPECT_FALSE(decode_stream(Id::gemini, sse_of({candidate("", R"(,"finishReason":"STOP")"),
                                                 candidate(R"({"text":"a"})")}))
                   .complete);
}

TEST(ResponsesStream, PointsAtEveryCopyOfItsTextSoThatHealingReachesThemAll) {
  const Reply reply{
      .origin = Id::gemini,
      .choices = {{{{PartKind::text, "SECRET"}, {PartKind::call, "\"SECRET\"", "c", "f"}}, Finish::stop}}};
  const auto reader = make_sse_reader();
  reader->feed(stream_of(reply, simple_call(Id::openai_responses)));
  const auto decoder = provider_dialect(Id::openai_responses).make_decoder();
  for (auto frame = *reader->next(); frame; frame = *reader->next()) {
    const json::Document document = testing::parsed(frame->data);
    std::vector<Event> events;
    EXPECT_FALSE(decoder->read_frame(*frame, document.root(), events));
    std::string rest(frame->data);
    for (const Event& event : events) {
      if (contains(event.source.str(), "SECRET")) rest.erase(rest.find("SECRET"), 1);
    }
    EXPECT_THAT(rest, Not(HasSubstr("SECRET")));
  }
}

TEST(ResponsesStream, ThatRestatesItsJsonDifferentlyIsAFailure) {
  const auto stream = [](const std::string& restated) {
    return decode_stream(
        Id::openai_responses,
        sse_of({R"({"type":"response.output_text.delta","output_index":0,"delta":"[1"})",
                R"({"type":"response.output_text.done","output_index":0,"text":")" + restated + "\"}"}));
  };
  EXPECT_TRUE(stream("[2]").failure);
  EXPECT_FALSE(stream("[1").failure);
}

TEST(AnthropicStream, AssemblesBrokenInputWithoutHidingIt) {
  const Decoded decoded = decode_stream(
      Id::anthropic,
      sse_of(
          {R"({"type":"content_block_start","index":0,"content_block":{"type":"tool_use","name":"f","input":{}}})",
           R"({"type":"content_block_delta","index":0,"delta":{"partial_json":"{\"n\":1,}"}})",
           R"({"type":"message_delta","delta":{"stop_reason":"tool_use"}})"}));
  EXPECT_THAT(decode_body(Id::anthropic, decoded.assembled).calls(), ElementsAre(R"(f({"n":1,}))"));
}

TEST(EventStream, IsRefusedIfAnyByteIsDamaged) {
  const std::string bytes =
      event_stream_message(":event-type", "contentBlockDelta", R"({"delta":{"text":"Hi"}})") +
      event_stream_message(":event-type", "messageStop", R"({"stopReason":"end_turn"})");
  const Decoded whole = decode_stream(Id::bedrock, bytes, 1);
  EXPECT_TRUE(whole.complete && whole.text() == "Hi");
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(damaged[at] ^ 1);
    EXPECT_TRUE(decode_stream(Id::bedrock, damaged).failure) << at;
    EXPECT_FALSE(decode_stream(Id::bedrock, bytes.substr(0, at)).complete) << at;
  }
}

TEST(ARewrittenBody, KeepsWhatTheProviderSaidAboutTextThatDidNotChange) {
  const std::string cited = R"({"type":"text","text":"A","citations":[1]})";
  EXPECT_EQ(with_providers_fields(R"({"content":[{"type":"text","text":"A"},{"type":"text","text":"B"}]})",
                                  R"({"content":[)" + cited + R"(,{"type":"text","text":"B <x>"}]})"),
            R"({"content":[)" + cited + R"(,{"type":"text","text":"B"}]})");
  const std::string annotated =
      R"({"output":[{"type":"message","content":[{"text":"A","annotations":[1]}]}]})";
  EXPECT_EQ(with_providers_fields(R"({"output":[{"type":"message","content":[{"text":"A"}]}]})", annotated),
            annotated);
}

}  // namespace
}  // namespace backstop::dialect
