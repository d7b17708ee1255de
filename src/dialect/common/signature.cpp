#include "dialect/common/signature.hpp"

#include "dialect/common/words.hpp"

namespace backstop::dialect {
namespace {

// Wrapped, a signature is base64 of "backstop:<issuer>:<redacted or nothing>:<item>:<value>".
constexpr std::string_view wrapped_prefix = "YmFja3N0b3A6";
constexpr Named<Id> issuers[] = {{"chat", Id::openai_chat},
                                 {"responses", Id::openai_responses},
                                 {"gemini", Id::gemini},
                                 {"anthropic", Id::anthropic},
                                 {"bedrock", Id::bedrock}};

}  // namespace

std::string wrap_signature(const Signature& signature) {
  return base64_encode(concat({"backstop:", name_in(issuers, signature.issuer, ""), ":",
                               signature.redacted ? redacted_reasoning : "", ":",
                               percent_encode(signature.item), ":", percent_encode(signature.value, "+/=")}));
}

bool is_wrapped(std::string_view text) { return text.starts_with(wrapped_prefix); }

std::string signature_for(Id own, const Signature& signature) {
  return signature.issuer == own ? std::string(signature.value) : wrap_signature(signature);
}

Signature read_signature(std::string_view text, Id own, Conversation& conversation) {
  if (!is_wrapped(text)) return {own, text};
  const std::string decoded = base64_decode(text.substr(wrapped_prefix.size())).value_or("");
  std::string_view rest = decoded;
  const auto next_field = [&] {
    const std::string_view field = rest.substr(0, rest.find(':'));
    rest.remove_prefix(std::min(field.size() + 1, rest.size()));
    // The caller could have put any bytes here, and they end up in JSON.
    return conversation.keep(excerpt(percent_decode(field), field.size()));
  };
  Signature signature;
  signature.issuer = look_up(issuers, next_field(), own);
  signature.redacted = next_field() == redacted_reasoning;
  signature.item = next_field();
  signature.value = next_field();
  return signature;
}

void write_call_signature(json::Writer& out, Id own, Id origin, std::string_view signature) {
  if (signature.empty()) return;
  out.key("extra_content").begin_object();
  if (origin == Id::gemini || origin == own) {
    out.key("google").begin_object().key("thought_signature").string(signature).end_object();
    if (origin != own) out.key("backstop").boolean(true);
  } else {
    out.key("backstop").string(wrap_signature({origin, signature}));
  }
  out.end_object();
}

Signature read_call_signature(json::Value call, Conversation& conversation) {
  const json::Value extra = call["extra_content"];
  return read_signature(first_known(extra["backstop"].str(), extra["google"]["thought_signature"].str()),
                        Id::gemini, conversation);
}

json::Value carried_call_signature(json::Value call) {
  const json::Value extra = call["extra_content"];
  return extra["backstop"] ? extra : json::Value();
}

}  // namespace backstop::dialect
