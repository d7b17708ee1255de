#pragma once

#include <array>
#include <string_view>

// What the demo sends, and what it has the simulator do. In a step, $TICKET stands for a good answer.
namespace backstop::cli {

// Nothing is tuned. The batch's parts go one at a time only because the simulator plays its steps in order.
inline constexpr std::string_view demo_config = R"(
allow_anonymous: true
providers:
  gemini: {type: gemini, base_url: "$SIMULATOR", api_key: simulated-gemini-key}
  openai: {type: openai, base_url: "$SIMULATOR/v1", api_key: simulated-openai-key}
prices:
  "gemini/*": {input: 0.3, output: 2.5}
  "openai/*": {input: 0.4, output: 1.6}
routes:
  classify: {chain: [gemini/flash, openai/mini]}
  looping: {chain: [gemini/flash-stuck, openai/mini]}
  alone: {chain: [gemini/flash-alone]}
  batch:
    chain: [gemini/flash, openai/mini]
    split: {items: {tag: ticket}, into: $.results, key: $.id, parallel: 1}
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

inline constexpr std::string_view demo_batch_request = R"({
  "model": "$ROUTE",
  "messages": [{"role": "user", "content":
    "Classify:\n<ticket id=1>Charged twice</ticket>\n<ticket id=2>It crashes</ticket>\n<ticket id=3>Locked out</ticket>\n<ticket id=4>Hello?</ticket>"}],
  "response_format": {"type": "json_schema", "json_schema": {"name": "tickets", "schema": {
    "type": "object", "required": ["results"], "properties": {"results": {
      "type": "array", "minItems": 4, "maxItems": 4, "items": {
        "type": "object", "required": ["id", "category"],
        "properties": {"id": {"type": "integer"}, "category": {"type": "string"}}}}}}}}})";

// The whole batch loops, with a nonce too, and so does its second half.
inline constexpr std::string_view demo_batch_steps = R"("loop", "loop",
  {"text":"{\"results\":[{\"id\":1,\"category\":\"billing\"},{\"id\":2,\"category\":\"bug\"}]}"}, "loop",
  {"text":"{\"results\":[{\"id\":3,\"category\":\"account\"}]}"},
  {"text":"{\"results\":[{\"id\":4,\"category\":\"other\"}]}"})";

inline constexpr std::string_view demo_quota_steps = R"({"fault":"rate_limited","retry_after":"100ms"},
  {"fault":"rate_limited","retry_after":"100ms"}, {$TICKET})";

// One request, and the steps of its route's models.
struct Scene {
  std::string_view title;
  std::string_view gemini;
  std::string_view openai = "{$TICKET}";
  std::string_view route = "classify";
  std::string_view request = demo_request;
};

inline constexpr auto demo_scenes = std::to_array<Scene>({
    {"answers well", "{$TICKET}"},
    {"drops the connection", R"({"fault":"cut",$TICKET}, {$TICKET})"},
    {"answers 503", R"("unavailable", {$TICKET})"},
    {"hangs on this prompt", R"({"fault":"hang","sticky":true}, {$TICKET})"},
    {"stalls in mid-answer", R"({"fault":"stall",$TICKET}, {$TICKET})"},
    {"repeats itself for ever", R"({"fault":"loop","sticky":true,$TICKET}, {$TICKET})"},
    {"says nothing", R"("empty", {$TICKET})"},
    {"garbles a tool call", R"("malformed_call", {$TICKET})"},
    {"wraps JSON in prose", R"({"fault":"fenced",$TICKET})"},
    {"writes broken JSON", R"({"fault":"invalid_json",$TICKET}, {$TICKET})"},
    {"invents a priority", "{$URGENT}, {$TICKET}"},
    {"rejects the schema", R"("schema_rejected", {$TICKET})"},
    {"filters its own answer", R"({"fault":"filtered",$TICKET})"},
    {"blocks the prompt", R"("refusal")"},
    {.title = "loops on a whole batch",
     .gemini = demo_batch_steps,
     .route = "batch",
     .request = demo_batch_request},
    {"and its fallback both loop", R"("loop")", R"("loop")"},
    {.title = "is over quota, and alone", .gemini = demo_quota_steps, .route = "alone"},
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
