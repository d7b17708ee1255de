#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "backstop/core/json_writer.hpp"
#include "backstop/dialect/conversation.hpp"

// A reply from another dialect carries its provider's signatures in the caller's own fields, wrapped so that
// the next turn can return them to their issuer and keep them from everyone else.
namespace backstop::dialect {

// The name of a reasoning part whose signature is its encrypted text.
inline constexpr std::string_view redacted_reasoning = "redacted";

// What Google documents for calls that no Gemini model signed.
inline constexpr std::string_view placeholder_signature = "skip_thought_signature_validator";

// Of a reasoning part or event.
template <class PartOrEvent>
Signature signature_of(const PartOrEvent& part, Id origin) {
  return {origin, part.signature, part.id, part.name == redacted_reasoning};
}

// The result is base64, as Gemini's SDKs demand of a signature.
std::string wrap_signature(const Signature& signature);
bool is_wrapped(std::string_view text);
// What a caller of dialect `own` is given.
std::string signature_for(Id own, const Signature& signature);
// What a caller of dialect `own` sent back, wrapped or not.
Signature read_signature(std::string_view text, Id own, Conversation& conversation);

// Only Gemini has a field for a call's signature. The other dialects get the member `extra_content`, as on
// Google's OpenAI-compatible route, with a mark that says Backstop put it there.
void write_call_signature(json::Writer& out, Id own, Id origin, std::string_view signature);
Signature read_call_signature(json::Value call, Conversation& conversation);
json::Value carried_call_signature(json::Value call);  // the member, if Backstop put it there

}  // namespace backstop::dialect
