// Any request that a dialect accepts is edited and translated into JSON that its target's dialect accepts
// too. The first byte picks the dialect, and the second the changes.
#include <cstdint>
#include <cstdlib>

#include "backstop/dialect/dialect.hpp"
#include "backstop/dialect/endpoint.hpp"

namespace backstop::dialect {
namespace {

void require_json_request(Id id, const std::string& body, bool must_be_accepted) {
  json::Document document;
  const auto root = document.parse(body, 1000);
  if (!root) std::abort();
  if (must_be_accepted && id != Id::bedrock && !caller_dialect(id).view_request(*root)) std::abort();
}

Changes changes_for(unsigned bits, const RequestView& request) {
  const auto has = [&](unsigned bit) { return (bits >> bit & 1U) != 0; };
  Changes changes{.model = "m", .stream = has(0), .json_mode_only = has(1) && request.format != Format::text};
  if (has(2)) changes.max_tokens = 2000;
  if (has(3)) changes.instruction = "JSON";
  if (has(4)) changes.nonce = "<!-- n -->";
  changes.nonce_at_end = has(5);
  if (has(6)) changes.repair = {"bad", "Fix it"};
  if (has(7)) changes.tools.assign(request.tools.size(), {"{}", true});
  changes.quirks.needs_call_signatures = changes.quirks.cache_markers = changes.quirks.claude = has(0);
  if (has(2) && has(5)) {
    static const Params params = [] {
      Params made;
      made.defaults[Param::temperature] = "0";
      made.set[Param::reasoning] = "2000";
      return made;
    }();
    changes.params = &params;
    changes.extra_body = R"({"generationConfig":{"seed":1},"user":null})";
    changes.ceiling = 100;
    changes.drop_builtin_tools = true;
  }
  if (has(3) && has(5)) {
    Quirks& quirks = changes.quirks;
    quirks.rewrite_history = quirks.whole_characters = quirks.short_call_ids = quirks.strict_roles = true;
    quirks.plain_tool_names = quirks.plain_parameter_names = quirks.only_function_tools = true;
    quirks.refused = {Setting::forced_tool, Setting::stop, Setting::hints, Setting::strict_tools};
  }
  return changes;
}

void try_auxiliary_calls(json::Value request) {
  for (const char* path : {"/v1/embeddings", "/v1/messages/count_tokens", "/v1/models/m:countTokens",
                           "/v1/models/m:embedContent", "/v1/publishers/google/models/m:predict"}) {
    const Endpoint endpoint = *endpoint_for("POST", path, Sdk::unknown);
    for (const AuxiliaryTarget& target :
         {AuxiliaryTarget{Id::gemini}, AuxiliaryTarget{Id::openai_responses}}) {
      const auto call = write_auxiliary_call(endpoint, request, target);
      if (call) require_json_request(target.dialect, call->body, false);
      const auto reply = write_auxiliary_reply(endpoint, request, target, request);
      if (reply) require_json_request(target.dialect, *reply, false);
    }
  }
}

void try_request(Id caller, unsigned bits, std::string_view text) {
  json::Document document;
  const auto root = document.parse(text);
  if (!root) {
    static_cast<void>(endpoint_for(bits % 2 == 0 ? "GET" : "POST", text, Sdk::unknown));
    return;
  }
  if (bits == 0) try_auxiliary_calls(*root);
  const auto request = caller_dialect(caller).view_request(*root);
  if (!request) return;
  const Changes changes = changes_for(bits, *request);
  static_cast<void>(second_model_field(*root));
  // The model's name doubles as a provider's complaint about it.
  const Failure refusal{.kind = bits % 2 == 0 ? FailureKind::context_length : FailureKind::bad_request,
                        .detail = std::string((*root)["model"].str()),
                        .status = 400};
  static_cast<void>(correction_for(refusal, *request, changes, false, [](const Quirks&) { return true; }));
  std::string edited;
  caller_dialect(caller).edit_request(*request, changes, edited, nullptr);
  require_json_request(caller, edited, false);

  const auto conversation = caller_dialect(caller).read_conversation(*request);
  if (!conversation) return;
  for (const Id provider : {Id::openai_chat, Id::openai_responses, Id::gemini, Id::anthropic, Id::bedrock}) {
    const auto body = provider_dialect(provider).write_request(*conversation, changes);
    if (body) require_json_request(provider, *body, changes.repair.has_value());
  }
}

}  // namespace
}  // namespace backstop::dialect

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  if (size < 2) return 0;
  backstop::dialect::try_request(static_cast<backstop::dialect::Id>(data[0] % 4), data[1],
                                 {reinterpret_cast<const char*>(data) + 2, size - 2});
  return 0;
}
