// Words that are added to a history for a target that would refuse or misread it.
#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

using ::testing::HasSubstr;

TEST(AFailedResult, SaysSoInWordsWhereTheTargetHasNoFlag) {
  const Call call(Id::anthropic, R"({"max_tokens":9,"messages":[{"role":"user","content":"Hi"},
      {"role":"assistant","content":[{"type":"tool_use","id":"a","name":"f","input":{}}]},
      {"role":"user","content":[{"type":"tool_result","tool_use_id":"a","is_error":true,"content":"no file"}]}]})");
  for (const Id target : {Id::openai_chat, Id::openai_responses, Id::bedrock}) {
    EXPECT_THAT(call.translated(target, {}), HasSubstr("Error: no file"));
  }
  EXPECT_THAT(call.translated(Id::gemini, {}), HasSubstr(R"("error":"no file")"));
}

TEST(AFileWithoutText, GetsSomeOnceATargetHasRefusedIt) {
  const Call call(Id::openai_chat, R"({"messages":[{"role":"user","content":[
      {"type":"image_url","image_url":{"url":"data:image/png;base64,iVBORw0KGgo="}}]}]})");
  EXPECT_THAT(call.translated(Id::gemini, {}), Not(HasSubstr(R"("text")")));
  EXPECT_THAT(call.translated(Id::gemini, {.quirks = {.no_bare_files = true}}), HasSubstr(R"("text")"));
}

}  // namespace
}  // namespace backstop::dialect
