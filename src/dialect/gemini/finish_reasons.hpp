#pragma once

#include "backstop/dialect/reply.hpp"
#include "dialect/common/words.hpp"

namespace backstop::dialect::gemini {

// The first word for each meaning is the one that Backstop writes.
inline constexpr Named<Finish> finish_reasons[] = {
    {"STOP", Finish::stop},
    {"STOP", Finish::tool_calls},
    {"MAX_TOKENS", Finish::length},
    {"MAX_TOKENS", Finish::context_full},
    {"CONTINUATION", Finish::paused},
    {"SAFETY", Finish::filtered},
    {"SAFETY", Finish::refusal},
    {"MODEL_ARMOR", Finish::refusal},
    {"BLOCKLIST", Finish::filtered},
    {"PROHIBITED_CONTENT", Finish::filtered},
    {"SPII", Finish::filtered},
    {"RECITATION", Finish::filtered},
    {"ESCALATION", Finish::filtered},
    {"LANGUAGE", Finish::filtered},
    {"PUP_LIMITED_DISABLED", Finish::filtered},
    {"IMAGE_SAFETY", Finish::filtered},
    {"IMAGE_PROHIBITED_CONTENT", Finish::filtered},
    {"IMAGE_RECITATION", Finish::filtered},
    {"MALFORMED_FUNCTION_CALL", Finish::malformed_call},
    {"UNEXPECTED_TOOL_CALL", Finish::malformed_call},
    {"TOO_MANY_TOOL_CALLS", Finish::malformed_call},
    {"MALFORMED_RESPONSE", Finish::malformed_output},
    {"MISSING_THOUGHT_SIGNATURE", Finish::bad_request},
};

}  // namespace backstop::dialect::gemini
