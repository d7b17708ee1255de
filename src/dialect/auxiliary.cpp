// Token counts, and the way to embeddings.
#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/dialect.hpp"
#include "backstop/dialect/endpoint.hpp"
#include "dialect/common/editing.hpp"
#include "dialect/common/words.hpp"
#include "dialect/embeddings.hpp"
#include "dialect/gemini/fields.hpp"

namespace backstop::dialect {
namespace {

// The Gemini API takes all but bare contents inside this member. Vertex has no such member.
json::Value counted_request(json::Value request) {
  const json::Value inner = gemini::field(request, "generateContentRequest");
  return inner ? inner : request;
}

// The generation request whose input is to be counted, in the target's dialect.
Result<std::string> generation_for(const Endpoint& endpoint, json::Value request,
                                   const AuxiliaryTarget& target) {
  const CallerDialect& caller = caller_dialect(endpoint.dialect);
  const auto view = caller.view_request(counted_request(request));
  if (!view) return view.error();
  const Changes changes{.model = target.model, .quirks = target.quirks};
  if (endpoint.dialect == target.dialect) {
    std::string body;
    caller.edit_request(*view, changes, body, nullptr);
    return body;
  }
  const auto conversation = caller.read_conversation(*view);
  if (!conversation) return conversation.error();
  if (view->response.gemini_typed ||
      std::ranges::any_of(view->tools, [](const ToolView& tool) { return tool.parameters.gemini_typed; })) {
    return Error{"tokens of Gemini's typed schemas can be counted only by Gemini"};
  }
  return provider_dialect(target.dialect).write_request(*conversation, changes);
}

Result<AuxiliaryCall> write_count_call(const Endpoint& endpoint, json::Value request,
                                       const AuxiliaryTarget& target) {
  if (target.dialect == Id::openai_chat) {
    return Error{"Backstop cannot ask this kind of provider to count tokens"};
  }
  auto generation = generation_for(endpoint, request, target);
  if (!generation) return generation.error();
  const bool native = endpoint.dialect == target.dialect;
  // One path counts for all of Claude's models there.
  if (target.quirks.claude_on_vertex)
    merge_into(*generation, concat({R"({"model":)", json::quote(target.model), "}"}));
  if (native && target.dialect != Id::gemini) return AuxiliaryCall{std::move(*generation)};

  json::Document document;
  const auto root = document.adopt(std::move(*generation));
  if (!root) return root.error();
  json::Splice splice;
  for (const json::Value member : *root) {
    const bool only_generates =
        is_one_of(member.key(), {"max_tokens", "max_output_tokens", "temperature", "top_p", "top_k",
                                 "stop_sequences", "store", "include", "inferenceConfig", "outputConfig"});
    const bool is_gemini_apis = is_one_of(member.key(), {"model", "toolConfig", "safetySettings"});
    if (only_generates ||
        (is_gemini_apis && target.dialect == Id::gemini && target.vertex && !(native && endpoint.vertex)))
      splice.erase(member);
  }
  if (target.dialect == Id::bedrock) {
    return AuxiliaryCall{concat({R"({"input":{"converse":)", splice.apply(*root), "}}"})};
  }
  if (target.dialect != Id::gemini) return AuxiliaryCall{splice.apply(*root)};
  if (target.vertex || root->size() == 1) return AuxiliaryCall{splice.apply(*root), "countTokens"};
  splice.set(*root, "model", json::quote(concat({"models/", target.model})));
  return AuxiliaryCall{concat({R"({"generateContentRequest":)", splice.apply(*root), "}"}), "countTokens"};
}

Result<std::string> write_count_reply(const Endpoint& endpoint, const AuxiliaryTarget& target,
                                      json::Value reply) {
  auto count = reply[traits_of(target.dialect).count_field].integer();
  // Google leaves out a count of zero.
  if (target.dialect == Id::gemini && reply.is_object() && reply.size() == 0) count = 0;
  if (!count) return Error{"the provider's reply holds no token count"};
  if (endpoint.dialect == target.dialect) return std::string(reply.raw());
  std::string body;
  json::Writer out(body);
  out.begin_object();
  if (endpoint.dialect == Id::openai_responses) out.key("object").string("response.input_tokens");
  out.key(traits_of(endpoint.dialect).count_field).integer(*count).end_object();
  return body;
}

}  // namespace

Result<AuxiliaryCall> write_auxiliary_call(const Endpoint& endpoint, json::Value request,
                                           const AuxiliaryTarget& target) {
  if (!request.is_object()) return Error{"the request must be a JSON object"};
  return endpoint.operation == Operation::embed ? write_embedding_call(endpoint, request, target)
                                                : write_count_call(endpoint, request, target);
}

Result<std::string> write_auxiliary_reply(const Endpoint& endpoint, json::Value request,
                                          const AuxiliaryTarget& target, json::Value reply) {
  return endpoint.operation == Operation::embed ? write_embedding_reply(endpoint, request, target, reply)
                                                : write_count_reply(endpoint, target, reply);
}

}  // namespace backstop::dialect
