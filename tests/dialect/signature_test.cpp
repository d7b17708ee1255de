// A conversation that changes provider: each signature returns to its issuer, and reaches nobody else.
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

// A step of a tool loop, signed as this provider signs.
Reply signed_reply(Id origin) {
  Part thought{.kind = PartKind::reasoning, .text = "Let me think", .id = "rs_1"};
  Part call{.kind = PartKind::call, .text = R"({"a":1})", .id = "call_1", .name = "f"};
  (origin == Id::gemini ? call : thought).signature = "U0lHTg==";
  if (origin == Id::openai_responses) call.signature = "fc_1";
  return {.origin = origin, .choices = {{{thought, call}, Finish::tool_calls}}};
}

// The request of a caller that sends back the whole of `reply`, and the result of its call.
Call next_turn(Id caller, const std::string& reply) {
  const std::string hi = R"({"role":"user","content":"Hi"},)";
  if (caller == Id::openai_chat) {
    return {caller, R"({"messages":[)" + hi + json_at(reply, "choices/0/message") +
                        R"(,{"role":"tool","tool_call_id":"call_1","content":"ok"}],
                        "tools":[{"type":"function","function":{"name":"f"}}]})"};
  }
  if (caller == Id::openai_responses) {
    const std::string output = json_at(reply, "output");
    return {caller, R"({"input":[)" + hi + output.substr(1, output.size() - 2) +
                        R"(,{"type":"function_call_output","call_id":"call_1","output":"ok"}],
                        "tools":[{"type":"function","name":"f"}]})"};
  }
  if (caller == Id::gemini) {
    return {caller, R"({"contents":[{"parts":[{"text":"Hi"}]},)" + json_at(reply, "candidates/0/content") +
                        R"(,{"parts":[{"functionResponse":{"name":"f","response":{}}}]}],
                        "tools":[{"functionDeclarations":[{"name":"f"}]}]})"};
  }
  return {caller, R"({"messages":[)" + hi + R"({"role":"assistant","content":)" + json_at(reply, "content") +
                      R"(},{"role":"user","content":[{"type":"tool_result","tool_use_id":"call_1"}]}],
                      "tools":[{"name":"f"}]})"};
}

void expect_signature_only_at_issuer(const Call& next, Id origin) {
  for (const Id provider : provider_ids) {
    SCOPED_TRACE(label_of(origin) + " to " + label_of(next.dialect) + ", then to " + label_of(provider));
    const std::string body = provider == next.dialect ? next.edited() : next.translated(provider);
    EXPECT_THAT(body, HasSubstr("call_1"));
    EXPECT_THAT(body, ::testing::AllOf(Not(HasSubstr("YmFja3N0b3A6")), Not(HasSubstr("backstop")),
                                       Not(HasSubstr("_bs"))));
    EXPECT_EQ(body.find("U0lHTg==") != std::string::npos, provider == origin) << body;
    // Gemini is the only one that does not sign the text of its reasoning.
    EXPECT_EQ(body.find("\"Let me think\"") != std::string::npos, provider == origin && origin != Id::gemini)
        << body;
  }
}

TEST(Signatures, ReturnOnlyToTheirIssuerWhetherTheReplyWasWholeOrStreamed) {
  for (const Id origin : {Id::openai_responses, Id::gemini, Id::anthropic, Id::bedrock}) {
    for (const Id caller : caller_ids) {
      if (caller == origin) continue;
      const Call call = simple_call(caller);
      const Reply reply = signed_reply(origin);
      expect_signature_only_at_issuer(next_turn(caller, caller_dialect(caller).write_reply(reply, call.view)),
                                      origin);
      expect_signature_only_at_issuer(
          next_turn(caller, decode_stream(caller, stream_of(reply, call, 5)).assembled), origin);
    }
  }
}

TEST(Signatures, AreLeftOutOnceTheProviderHasRefusedThem) {
  const std::string reply = caller_dialect(Id::openai_chat)
                                .write_reply(signed_reply(Id::gemini), simple_call(Id::openai_chat).view);
  EXPECT_EQ(json_at(reply, "choices/0/message/tool_calls/0/extra_content/google/thought_signature"),
            "\"U0lHTg==\"");
  const std::string body =
      next_turn(Id::openai_chat, reply).translated(Id::gemini, {.quirks = {.no_signatures = true}});
  EXPECT_EQ(json_at(body, "contents/1/parts/0/thoughtSignature"), "\"skip_thought_signature_validator\"");
}

TEST(StowedItems, LetACallerSendBackIdsAlone) {
  Call call = simple_call(Id::openai_responses);
  call.view.refers_to_items = true;
  Reply reply = signed_reply(Id::anthropic);
  reply.choices[0].parts.insert(reply.choices[0].parts.begin() + 1, {.text = "One moment."});
  for (const std::string& body : {caller_dialect(call.dialect).write_reply(reply, call.view),
                                  decode_stream(call.dialect, stream_of(reply, call, 3)).assembled}) {
    const json::Document document = testing::parsed(body);
    std::string items;
    for (const json::Value item : document.root()["output"]) {
      items += items.empty() ? "" : ",";
      items += item["call_id"] ? canonical(item)
                               : R"({"type":"item_reference","id":)" + canonical(item["id"]) + "}";
    }
    const Call next = next_turn(call.dialect, R"({"output":[)" + items + "]}");
    expect_signature_only_at_issuer(next, Id::anthropic);
    EXPECT_EQ(json_at(next.edited(), "input/1"), R"({"content":"One moment.","role":"assistant"})");
    EXPECT_EQ(json_at(next.translated(Id::anthropic), "messages/1/content/1/text"), "\"One moment.\"");
  }
}

}  // namespace
}  // namespace backstop::dialect
