#pragma once

#include <array>
#include <string_view>

// What the demo sends, and what it has the simulator do. $TICKET in a step stands for a good answer.
namespace backstop::cli {

// The timeouts are far shorter than a real model's, so that the tour takes seconds.
inline constexpr std::string_view demo_config = R"(
allow_anonymous: true
providers:
  gemini: {type: gemini, base_url: "$SIMULATOR", api_key: simulated-gemini-key}
  openai: {type: openai, base_url: "$SIMULATOR/v1", api_key: simulated-openai-key}
defaults:
  timeouts: {first_token: 1s, idle: 700ms}
  backoff: 30ms
routes:
  classify: {chain: [gemini/flash, openai/mini]}
  looping: {chain: [gemini/flash-stuck, openai/mini]}
)";

inline constexpr std::string_view demo_request = R"({
  "model": "$ROUTE",
  "messages": [{"role": "user", "content": "Classify: I was charged twice for March!"}],
  "response_format": {"type": "json_schema", "json_schema": {"name": "ticket", "schema": {
    "type": "object", "additionalProperties": false, "required": ["category", "priority", "summary"],
    "properties": {"category": {"enum": ["billing", "bug", "account", "other"]},
                   "priority": {"enum": ["low", "normal", "high"]},
                   "summary": {"type": "string", "minLength": 8, "maxLength": 120}}}}}})";

inline constexpr std::string_view demo_ticket =
    R"({"category":"billing","priority":"high","summary":"Charged twice for March."})";

// The steps of the two models for one request.
struct Scene {
  std::string_view title;
  std::string_view gemini;
  std::string_view openai = "{$TICKET}";
};

inline constexpr auto demo_scenes = std::to_array<Scene>({
    {"answers well", "{$TICKET}"},
    {"drops the connection", R"({"fault":"cut",$TICKET}, {$TICKET})"},
    {"answers 503", R"("unavailable", {$TICKET})"},
    {"hangs on this prompt", R"({"fault":"hang","sticky":true}, {$TICKET})"},
    {"stalls in mid-answer", R"({"fault":"stall",$TICKET}, {$TICKET})"},
    {"repeats itself for ever", R"({"fault":"loop","sticky":true,$TICKET}, {$TICKET})"},
    {"thinks past its limit", R"({"thinking_tokens":20000,$TICKET}, {"thinking_tokens":20000,$TICKET})"},
    {"says nothing", R"("empty", {$TICKET})"},
    {"garbles a tool call", R"("malformed_call", {$TICKET})"},
    {"wraps JSON in prose", R"({"fault":"fenced",$TICKET})"},
    {"writes broken JSON", R"({"fault":"invalid_json",$TICKET}, {$TICKET})"},
    {"invents a priority", "{$URGENT}, {$TICKET}"},
    {"rejects the schema", R"("schema_rejected", {$TICKET})"},
    {"filters its own answer", R"({"fault":"filtered",$TICKET})"},
    {"blocks the prompt", R"("refusal")"},
    {"is rate limited", R"({"fault":"rate_limited","retry_after":"1ms"})"},
    {"and its fallback both loop", R"("loop")", R"("loop")"},
});

// Everyday traffic for the page at /ui: mostly good, and wrong most often in one field.
inline constexpr Scene demo_traffic = {
    "", R"({$TICKET}, {$TICKET}, {"delay":"8ms",$TICKET}, {$URGENT}, {$TICKET}, {$TICKET}, {$TICKET},
           {"fault":"fenced",$TICKET}, {"delay":"20ms",$TICKET}, {$TICKET}, {$TICKET}, "unavailable", {$TICKET},
           {$TICKET}, {$TICKET}, {$URGENT}, {$TICKET}, {$TICKET}, {"delay":"4ms",$TICKET}, {$TICKET}, {$TICKET},
           {"fault":"loop",$TICKET}, {$TICKET}, {"delay":"90ms",$TICKET}, {$TICKET}, {$TICKET}, {$TICKET},
           "rate_limited", {$TICKET}, {"delay":"40ms",$TICKET}, {$TICKET}, {$TICKET}, {$TICKET}, {$TICKET},
           {"fault":"schema_violation",$TICKET}, {$TICKET}, {$TICKET}, {"delay":"60ms",$TICKET}, {$TICKET})"};

// Only the nonce, which is an HTML comment, gets this model out of its loop.
inline constexpr std::string_view demo_stuck_steps = R"({"fault":"loop","unless":"<!--",$TICKET})";

}  // namespace backstop::cli
