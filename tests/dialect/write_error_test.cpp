#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

using ::testing::StartsWith;

std::string overflow_for(Id caller, std::string_view providers_words) {
  const std::string message =
      "context_length at local/model-4096 after 1 attempt: " + std::string(providers_words);
  return caller_dialect(caller).write_error({.status = 400, .code = "context_length", .message = message});
}

TEST(CallersError, AnOverflowHasTheWordsOfTheCallersProvider) {
  const std::string_view words =
      "The input token count (9000) exceeds the maximum number of tokens allowed (8192).";
  EXPECT_THAT(json_at(overflow_for(Id::anthropic, words), "error/message"),
              StartsWith(R"("prompt is too long: 9000 tokens > 8192 maximum)"));
  EXPECT_THAT(
      json_at(overflow_for(Id::openai_chat, words), "error/message"),
      StartsWith(
          R"("This model's maximum context length is 8192 tokens. However, your messages resulted in 9000)"));
  EXPECT_THAT(
      json_at(overflow_for(Id::gemini, "prompt is too long: 9000 tokens > 8192 maximum"), "error/message"),
      StartsWith("\"" + std::string(words)));
  for (const Id caller : {Id::openai_chat, Id::openai_responses}) {
    EXPECT_EQ(json_at(overflow_for(caller, words), "error/code"), R"("context_length_exceeded")");
  }
}

TEST(CallersError, AnOverflowWithoutCountsIsGivenNone) {
  EXPECT_THAT(json_at(overflow_for(Id::anthropic, "Input is too long for requested model."), "error/message"),
              StartsWith(R"("prompt is too long. context_length at)"));
}

TEST(CallersError, AnInputThatFitsAsksClaudesCallersForALowerLimit) {
  const std::string body =
      overflow_for(Id::anthropic,
                   "This model's maximum context length is 8192 tokens. However, you requested 9000 "
                   "tokens (5000 in the messages, 4000 in the completion).");
  EXPECT_THAT(body, HasSubstr("exceed context limit: 5000 + 4000 > 8192"));
}

TEST(CallersError, FurtherMembersAreInTheBodyAndInTheEvent) {
  const ErrorReply error{
      .code = "loop", .message = "No.", .members = "{\"failed_items\": [1],\n\"partial\": {\"a\": []}}"};
  for (const Id caller : caller_ids) {
    EXPECT_EQ(json_at(caller_dialect(caller).write_error(error), "error/partial"), R"({"a":[]})");
    const Call call = simple_call(caller);
    std::string stream;
    caller_dialect(caller).make_stream_writer(call.view)->fail(error, stream);
    EXPECT_THAT(stream, HasSubstr(R"("failed_items":[1],"partial":{"a":[]})"));
  }
}

}  // namespace
}  // namespace backstop::dialect
