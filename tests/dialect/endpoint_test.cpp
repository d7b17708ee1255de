#include "backstop/dialect/endpoint.hpp"

#include "dialect/support.hpp"

namespace backstop::dialect {
namespace {

std::string described(std::string_view method, std::string_view target, Sdk sdk = Sdk::unknown) {
  const auto endpoint = endpoint_for(method, target, sdk);
  if (!endpoint) return "none";
  std::string text = label_of(endpoint->dialect);
  text += std::array{" generate", " count", " embed", " models", " pass"}.at(
      static_cast<std::size_t>(endpoint->operation));
  if (!endpoint->model.empty()) text += " " + endpoint->model;
  if (endpoint->operation == Operation::pass_through) text += " " + endpoint->rest;
  if (endpoint->stream) text += endpoint->stream_as_array ? " array" : " sse";
  return endpoint->vertex ? text + " vertex" : text;
}

TEST(Endpoints, AreFoundUnderEveryBaseUrlThatAnSdkBuilds) {
  const std::vector<std::pair<std::string, std::string>> posts{
      {"/v1/chat/completions", "chat generate"},
      {"/chat/completions/", "chat generate"},
      {"//v1/chat/completions", "chat generate"},
      {"/openai/v1/responses", "responses generate"},
      {"/openai/deployments/my%20gpt/chat/completions?api-version=1", "chat generate my gpt"},
      {"/v1beta/openai/chat/completions", "chat generate"},
      {"/v1/v1/messages?beta=true", "anthropic generate"},
      {"/messages/count_tokens", "anthropic count"},
      {"/v1/responses/input_tokens", "responses count"},
      {"/v1/embeddings", "chat embed"},
      {"/v1beta/models/g:generateContent", "gemini generate g"},
      {"/models/local/llama:8b:streamGenerateContent?key=k&alt=sse", "gemini generate local/llama:8b sse"},
      {"/v1/models/g%3AstreamGenerateContent", "gemini generate g array"},
      {"/v1beta1/projects/p/locations/l/publishers/google/models/g:countTokens", "gemini count g vertex"},
      {"/v1beta1/publishers/google/models/e:predict", "gemini embed e vertex"},
      {"/v1beta/models/e:batchEmbedContents", "gemini embed e"},
      {"/v1beta/models/imagen-4:predict", "gemini pass /models/imagen-4:predict"},
      {"/v1beta/cachedContents", "gemini pass /cachedContents"},
      {"/v1/responses/r/cancel", "responses pass /responses/r/cancel"},
      {"/v1/messages/batches", "anthropic pass /messages/batches"},
      {"/v1/files", "chat pass /files"},
      {"/files", "none"},
      {"/v1", "none"},
      {"", "none"},
  };
  for (const auto& [target, expected] : posts) EXPECT_EQ(described("POST", target), expected) << target;
  EXPECT_EQ(described("GET", "/v1/models"), "chat models");
  EXPECT_EQ(described("GET", "/v1/models/a/b", Sdk::anthropic), "anthropic models a/b");
  EXPECT_EQ(described("GET", "/v1/models", Sdk::google), "gemini models");
  EXPECT_EQ(described("GET", "/v1/messages"), "none");
  EXPECT_EQ(described("GET", "/healthz"), "none");
}

TEST(Endpoints, ListModelsInEachDialect) {
  const std::vector<std::string> models{"a", "b"};
  EXPECT_EQ(json_at(write_models({}, models), "data/1/id"), "\"b\"");
  EXPECT_EQ(json_at(write_models({.dialect = Id::anthropic}, models), "last_id"), "\"b\"");
  EXPECT_EQ(json_at(write_models({.dialect = Id::gemini}, models), "models/0/name"), "\"models/a\"");
  EXPECT_EQ(json_at(write_models({.model = "b"}, models), "id"), "\"b\"");
}

struct AuxiliaryExchange {
  std::string sent;
  std::string answered;
};

AuxiliaryExchange exchanged(std::string_view path, std::string_view request, const AuxiliaryTarget& target,
                            std::string_view reply) {
  const Endpoint endpoint = *endpoint_for("POST", path, Sdk::unknown);
  const json::Document document = testing::parsed(request);
  const auto call = write_auxiliary_call(endpoint, document.root(), target);
  if (!call) return {"refused"};
  const auto answer = write_auxiliary_reply(endpoint, document.root(), target, testing::parsed(reply).root());
  return {call->verb + call->body, answer ? *answer : "refused"};
}

TEST(Embeddings, CrossBetweenOpenAiGeminiAndVertex) {
  const auto gemini =
      exchanged("/v1/embeddings", R"({"input":"a","dimensions":2,"encoding_format":"base64"})",
                {Id::gemini, false, "e"}, R"({"embeddings":[{"values":[1.0,-2]}]})");
  EXPECT_EQ(gemini.sent,
            R"(batchEmbedContents{"requests":[{"model":"models/e","content":{"parts":[{"text":"a"}]},)"
            R"("outputDimensionality":2}]})");
  EXPECT_EQ(json_at(gemini.answered, "data/0/embedding"), "\"AACAPwAAAMA=\"");

  const auto vertex =
      exchanged("/v1/embeddings", R"({"input":["a"]})", {Id::gemini, true, "e"},
                R"({"predictions":[{"embeddings":{"values":[0.10],"statistics":{"token_count":3}}}]})");
  EXPECT_EQ(vertex.sent, R"(predict{"instances":[{"content":"a"}]})");
  EXPECT_EQ(json_at(vertex.answered, "data/0/embedding"), "[0.10]");
  EXPECT_EQ(json_at(vertex.answered, "usage/prompt_tokens"), "3");

  const auto openai = exchanged(
      "/v1beta/models/x:batchEmbedContents",
      R"({"requests":[{"content":{"parts":[{"text":"a"}]}},{"content":{"parts":[{"text":"b"}]}}]})",
      {Id::openai_chat, false, "e"}, R"({"data":[{"index":1,"embedding":[2]},{"index":0,"embedding":[1]}]})");
  EXPECT_EQ(openai.sent, R"({"input":["a","b"],"model":"e"})");
  EXPECT_EQ(openai.answered, R"({"embeddings":[{"values":[1]},{"values":[2]}]})");
}

TEST(Embeddings, RefuseWhatCannotCrossAndRepliesThatFallShort) {
  EXPECT_EQ(exchanged("/v1/embeddings", R"({"input":[1,2]})", {Id::gemini}, "{}").sent, "refused");
  EXPECT_EQ(exchanged("/v1/embeddings", R"({"input":"a"})", {Id::anthropic}, "{}").sent, "refused");
  const auto short_reply = exchanged("/v1/embeddings", R"({"model":"r","input":["a","b"],"x":1})",
                                     {Id::openai_chat, false, "e"}, R"({"data":[{"embedding":"AAAA"}]})");
  EXPECT_EQ(short_reply.sent, R"({"model":"e","input":["a","b"],"x":1})");
  EXPECT_EQ(short_reply.answered, "refused");
}

TEST(TokenCounts, CrossDialectsWithoutTheFieldsThatOnlyGenerationTakes) {
  const std::string request = R"({"model":"r","system":"S","messages":[{"role":"user","content":"Hi"}]})";
  const auto gemini =
      exchanged("/v1/messages/count_tokens", request, {Id::gemini, false, "g"}, R"({"totalTokens":4})");
  EXPECT_THAT(gemini.sent,
              ::testing::StartsWith(R"(countTokens{"generateContentRequest":{"systemInstruction")"));
  EXPECT_THAT(gemini.sent, HasSubstr(R"("model":"models/g")"));
  EXPECT_EQ(gemini.answered, R"({"input_tokens":4})");
  EXPECT_THAT(exchanged("/v1/messages/count_tokens", request, {Id::gemini, true, "g"}, "{}").sent,
              Not(HasSubstr("model\"")));

  const auto anthropic =
      exchanged("/v1beta/models/x:countTokens", R"({"contents":[{"parts":[{"text":"Hi"}]}]})",
                {Id::anthropic, false, "c"}, R"({"input_tokens":9})");
  EXPECT_EQ(anthropic.sent,
            R"({"model":"c","messages":[{"role":"user","content":[{"type":"text","text":"Hi"}]}]})");
  EXPECT_EQ(anthropic.answered, R"({"totalTokens":9})");
  EXPECT_EQ(exchanged("/v1/messages/count_tokens", request, {Id::openai_chat}, "{}").sent, "refused");
  EXPECT_EQ(exchanged("/v1/messages/count_tokens", request, {Id::anthropic}, "{}").answered, "refused");
}

}  // namespace
}  // namespace backstop::dialect
