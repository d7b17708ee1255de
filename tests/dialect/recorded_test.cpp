// Every recorded exchange, within its dialect and across the others.
#include <map>

#include "backstop/core/text.hpp"
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

class Recorded : public ::testing::TestWithParam<Id> {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_SHARED_DATA();
    const std::string prefix = GetParam() <= Id::openai_responses ? "recorded/openai-" : "recorded/";
    exchanges = testing::shared_lines(prefix + label_of(GetParam()) + ".jsonl");
  }

  static bool has_tag(json::Value exchange, std::string_view tag) {
    return std::ranges::any_of(exchange["tags"], [&](json::Value each) { return each.str() == tag; });
  }
  static bool is_stream(json::Value exchange) { return contains(exchange["content_type"].str(), "stream"); }
  static std::string name(json::Value exchange) {
    return std::string(exchange["id"].str()).append(" ").append(exchange["source"].str());
  }

  static Decoded decode(json::Value exchange, std::size_t read_size = 4096) {
    const std::string_view text = exchange["body"].str();
    const std::string body =
        exchange["body_form"].str() == "base64" ? *base64_decode(text) : std::string(text);
    return is_stream(exchange) ? decode_stream(GetParam(), body, read_size) : decode_body(GetParam(), body);
  }

  // Calls `check` with each reply that is no error.
  template <class Check>
  void for_each_reply(const Check& check) const {
    for (const json::Document& document : exchanges) {
      const json::Value exchange = document.root();
      if (exchange["status"].integer() != 200) continue;
      SCOPED_TRACE(name(exchange));
      if (const Decoded decoded = decode(exchange); !decoded.failure && decoded.complete)
        check(exchange, decoded);
    }
  }

  // Calls `check` with each request that its provider took.
  template <class Check>
  void for_each_request(const Check& check) const {
    for (const json::Document& document : exchanges) {
      const json::Value exchange = document.root();
      if (!exchange["request"] || exchange["status"].integer() != 200) continue;
      SCOPED_TRACE(name(exchange));
      check(Call(GetParam(), exchange["request"].raw()));
    }
  }

  std::vector<json::Document> exchanges;
};
class RecordedCalls : public Recorded {};

// Dialects differ in how finely they tell finishes apart.
Finish coarse(Finish finish) {
  if (finish == Finish::filtered) return Finish::refusal;
  return finish == Finish::context_full || finish == Finish::paused ? Finish::length : finish;
}

void expect_same_answer(const Decoded& original, const Decoded& again) {
  ASSERT_FALSE(again.failure) << again.failure->detail;
  EXPECT_TRUE(again.complete);
  EXPECT_EQ(again.text() + again.text(PartKind::refusal), original.text() + original.text(PartKind::refusal));
  EXPECT_EQ(again.text(PartKind::reasoning), original.text(PartKind::reasoning));
  EXPECT_EQ(coarse(again.choice().finish), coarse(original.choice().finish));
  if (original.choice().finish != Finish::length) {
    EXPECT_EQ(again.calls(), original.calls());
  }
  EXPECT_EQ(again.reply.usage.input, original.reply.usage.input);
  EXPECT_EQ(again.reply.usage.output, original.reply.usage.output);
  const auto cached = [](const Usage& usage) { return std::min(usage.cached, usage.input); };
  EXPECT_EQ(cached(again.reply.usage), cached(original.reply.usage));
}

TEST_P(Recorded, HealthyRepliesAreNoFailuresAndBrokenOnesAreNoSuccesses) {
  for (const json::Document& document : exchanges) {
    const json::Value exchange = document.root();
    if (exchange["status"].integer() != 200) continue;
    SCOPED_TRACE(name(exchange));
    const Decoded decoded = decode(exchange);
    const Finish finish = decoded.choice().finish;
    const bool whole = !decoded.failure && decoded.complete;
    const bool succeeded =
        whole && (finish == Finish::stop || finish == Finish::tool_calls || finish == Finish::paused);
    if (has_tag(exchange, "stream-error")) {
      EXPECT_TRUE(decoded.failure);
    } else if (has_tag(exchange, "truncated")) {
      EXPECT_TRUE(whole && finish == Finish::length);
    } else if (has_tag(exchange, "refusal-or-block")) {
      EXPECT_TRUE(whole && coarse(finish) == Finish::refusal);
    } else if (contains(exchange["source"].str(), "-failure-") || has_tag(exchange, "malformed-call")) {
      EXPECT_FALSE(succeeded && !decoded.choice().parts.empty());
    } else {
      EXPECT_TRUE(succeeded) << (decoded.failure ? decoded.failure->detail : decoded.choice().native_finish);
    }
  }
}

TEST_P(Recorded, RepliesAreRegularAndReportTheirUsage) {
  for_each_reply([&](json::Value exchange, const Decoded& decoded) {
    const std::string_view source = exchange["source"].str();
    const bool lacks_finish_reason = contains(source, "snowflake_native_output");
    EXPECT_EQ(decoded.reply.rewritten, lacks_finish_reason || contains(source, "duplicate-message-start"));
    EXPECT_EQ(decoded.reply.usage.input_reported, decoded.reply.usage.input > 0);
    EXPECT_TRUE(decoded.reply.usage.output_reported || decoded.reply.usage.output == 0);
  });
}

TEST_P(Recorded, ErrorsHaveAKindThatFitsAndTheProvidersWords) {
  // By what the message says, then by status.
  const std::vector<std::pair<std::string, FailureKind>> said{
      {"API key", FailureKind::auth},
      {"context", FailureKind::context_length},
      {"too long", FailureKind::context_length},
      {"input token count", FailureKind::context_length},
      {"insufficient_quota", FailureKind::quota},
      {"tool_use_failed", FailureKind::malformed_call},
      {"model_not_found", FailureKind::not_found},
      {"chema", FailureKind::schema_rejected},
      {"temperature", FailureKind::bad_request}};
  const std::map<int, FailureKind> by_status{{401, FailureKind::auth},
                                             {404, FailureKind::not_found},
                                             {429, FailureKind::rate_limited},
                                             {500, FailureKind::unavailable}};
  for (const json::Document& document : exchanges) {
    const int status = static_cast<int>(*document.root()["status"].integer());
    if (status == 200) continue;
    SCOPED_TRACE(name(document.root()));
    const std::string_view body = document.root()["body"].str();
    const Failure failure = classify_error(status, body);
    const auto row = std::ranges::find_if(said, [&](const auto& each) { return contains(body, each.first); });
    if (row != said.end() && (status == 400 || status == 429)) {
      EXPECT_EQ(name_of(failure.kind), name_of(row->second));
    } else if (by_status.contains(status)) {
      EXPECT_EQ(name_of(failure.kind), name_of(by_status.at(status)));
    } else {
      EXPECT_NE(class_of(failure.kind), FailureClass::transport);
    }
    EXPECT_FALSE(failure.detail.empty() || failure.detail.starts_with('{')) << failure.detail;
  }
}

TEST_P(Recorded, StreamsDecodeAlikeWhereverReadsEndAndAssembleToTheSameAnswer) {
  for_each_reply([&](json::Value exchange, const Decoded& decoded) {
    if (!is_stream(exchange)) return;
    expect_same_answer(decoded, decode(exchange, 61));
    if (GetParam() == Id::bedrock) return;
    const Decoded assembled = decode_body(GetParam(), decoded.assembled);
    expect_same_answer(decoded, assembled);
    const auto call_ids = [](const Decoded& each) {
      std::string all;
      for (const Part& part : each.choice().parts) all += part.kind == PartKind::call ? part.id : "";
      return all;
    };
    EXPECT_EQ(call_ids(assembled), call_ids(decoded));
  });
}

TEST_P(Recorded, RepliesAgreeInEveryDialectWholeAndStreamed) {
  for_each_reply([&](json::Value /*exchange*/, const Decoded& decoded) {
    if (decoded.choice().finish > Finish::filtered || !decoded.text(PartKind::media).empty()) return;
    for (const Id caller : caller_ids) {
      SCOPED_TRACE(label_of(caller));
      const Call call = simple_call(caller);
      expect_same_answer(decoded,
                         decode_body(caller, caller_dialect(caller).write_reply(decoded.reply, call.view)));
      expect_same_answer(decoded, decode_stream(caller, stream_of(decoded.reply, call, 400)));
    }
  });
}

TEST_P(RecordedCalls, RequestsPassUnchangedWithinTheirDialect) {
  for_each_request(
      [](const Call& call) { EXPECT_EQ(call.edited({.stream = call.view.stream}), call.document.text()); });
}

TEST_P(RecordedCalls, EditedRequestsStayValidAndCarryEachChange) {
  for_each_request([](const Call& call) {
    const Changes changes{.model = "other",
                          .max_tokens = 5000,
                          .instruction = "INSTRUCTION",
                          .nonce = "NONCE",
                          .repair = Changes::Repair{"OUTPUT", "COMPLAINT"}};
    const std::string edited = call.edited(changes);
    EXPECT_EQ(Call(call.dialect, edited).view.max_tokens, 5000);
    for (const char* word : {"INSTRUCTION", "NONCE", "OUTPUT", "COMPLAINT"})
      EXPECT_THAT(edited, HasSubstr(word));
  });
}

// What a conversation says, whichever dialect it was read from.
std::string gist_of(const Call& call) {
  const auto conversation = caller_dialect(call.dialect).read_conversation(call.view);
  if (!conversation) return conversation.error().message;
  std::string gist;
  const auto add = [&](const std::vector<Block>& blocks) {
    for (const Block& block : blocks) {
      if (block.kind == Block::Kind::text) gist += block.text;
      if (block.kind == Block::Kind::media) gist.append(block.media.data).append(block.media.url);
      if (block.kind == Block::Kind::call) gist.append(block.name).append(canonical(block.text));
      if (block.kind == Block::Kind::result) gist.append(block.name);
      for (const Block& item : block.content) gist += item.text;
    }
  };
  add(conversation->system);
  replace_all(gist, "Answer with JSON and nothing else.", "");
  replace_all(gist, "About the JSON that you answer with: ", "");
  gist += conversation->response_description;
  for (const Turn& turn : conversation->turns) add(turn.blocks);
  replace_all(gist, "(start of the conversation)", "");
  for (const Tool& tool : conversation->tools) gist.append(tool.name).append(tool.description);
  std::erase_if(gist, [](char c) { return c == '\n' || c == ' '; });
  return gist;
}

TEST_P(RecordedCalls, RequestsSayTheSameInEveryOtherDialectOrAreRefused) {
  std::size_t translated = 0;
  std::size_t refused = 0;
  for_each_request([&](const Call& call) {
    for (const Id provider : provider_ids) {
      if (provider == call.dialect) continue;
      SCOPED_TRACE(label_of(provider));
      const std::string body = call.translated(provider);
      ++(body.starts_with("refused: ") ? refused : translated);
      if (body.starts_with("refused: ")) continue;
      if (provider == Id::bedrock) {
        EXPECT_EQ(json_at(body, "messages/0/role"), "\"user\"");
      } else {
        EXPECT_EQ(gist_of(Call(provider, body)), gist_of(call));
      }
    }
  });
  EXPECT_GT(translated, 2 * refused);
}

std::string suffix(const ::testing::TestParamInfo<Id>& info) { return label_of(info.param); }
INSTANTIATE_TEST_SUITE_P(, Recorded, ::testing::ValuesIn(provider_ids), suffix);
INSTANTIATE_TEST_SUITE_P(, RecordedCalls, ::testing::ValuesIn(caller_ids), suffix);

}  // namespace
}  // namespace backstop::dialect
