// Requests that a target refuses as they are: what it is sent instead, and what the caller gets back.
import assert from "node:assert/strict";
import { test } from "node:test";
import { startStage } from "./sdks/stage.mjs";
import { chatCompletion, sendJson, startBackstop, startMock } from "./support/index.mjs";

const hi = { role: "user", content: "Hi" };
const routes = { chat: ["chat/m"], claude: ["anthropic/claude-haiku-4-5"], responses: ["responses/m"] };

const claudeReply = (block, stop_reason = "end_turn") => ({
  ...{ id: "msg_1", type: "message", role: "assistant", model: "m", content: [block], stop_reason },
  usage: { input_tokens: 5, output_tokens: 7 },
});

async function jsonOf(pending) {
  const reply = await pending;
  const text = await reply.text();
  assert.equal(reply.status, 200, text);
  return JSON.parse(text);
}

test("a tool's odd name and parameter come back as the caller wrote them", async (t) => {
  const stage = await startStage(t, routes);
  stage.answer = ({ body }, response) => {
    const [{ name, input_schema }] = body.tools;
    const [key] = Object.keys(input_schema.properties);
    if (!/^[\w-]{1,64}$/.test(name)) {
      sendJson(response, { error: { message: "tools.0.custom.name: String should match pattern" } }, 400);
    } else if (!/^\w+$/.test(key)) {
      const message = "tools.0.custom.input_schema.properties: Property keys should match pattern";
      sendJson(response, { error: { message } }, 400);
    } else {
      sendJson(
        response,
        claudeReply({ type: "tool_use", id: "toolu_1", name, input: { [key]: 3 } }, "tool_use"),
      );
    }
    return true;
  };
  const schema = {
    type: "object",
    properties: { "page[size]": { type: "integer" } },
    required: ["page[size]"],
  };
  const name = "shop.orders/list";

  const native = await jsonOf(
    stage.post("anthropic", "claude", {
      max_tokens: 99,
      messages: [hi],
      tools: [{ name, input_schema: schema }],
    }),
  );
  assert.deepEqual([native.content[0].name, native.content[0].input], [name, { "page[size]": 3 }]);

  const tools = [{ type: "function", function: { name, parameters: schema } }];
  const { choices } = await jsonOf(stage.post("chat", "claude", { messages: [hi], tools }));
  assert.deepEqual(choices[0].message.tool_calls[0].function, { name, arguments: '{"page[size]":3}' });
});

test("a refused setting is left out, unless the caller named the model that refuses it", async (t) => {
  const stage = await startStage(t, routes);
  stage.refuse(/temperature/, { message: "invalid temperature: only 1 is allowed for this model" });
  const request = { messages: [hi], temperature: 0, top_p: 0.5 };
  assert.equal((await stage.sent("chat", "chat", request)).top_p, 0.5);
  assert.equal((await stage.post("chat", "chat/m", request)).status, 400);
});

test("of the hints for another host, only the refused one is left out", async (t) => {
  const stage = await startStage(t, routes);
  stage.refuse(/min_p/, { message: "Unrecognized request argument supplied: min_p" });
  const sent = await stage.sent("chat", "chat", { messages: [hi], min_p: 0.1, service_tier: "flex" });
  assert.equal(sent.service_tier, "flex");
});

test("a host without JSON mode is asked for JSON in words", async (t) => {
  const stage = await startStage(t, routes);
  stage.refuse(/response_format/, { message: "This model does not support response_format." });
  const schema = { type: "json_schema", json_schema: { name: "s", schema: { type: "object" } } };
  for (const response_format of [{ type: "json_object" }, schema]) {
    assert.match(
      (await stage.sent("chat", "chat", { messages: [hi], response_format })).messages[0].content,
      /JSON/,
    );
  }
});

test("a second system message is joined to the first, and the rest keeps its fields", async (t) => {
  const stage = await startStage(t, routes);
  stage.refuse(/"user".*"system"/, { message: "System message must be at the beginning." });
  const messages = [{ role: "system", content: "A" }, hi, { role: "system", content: "B" }];
  const sent = await stage.sent("chat", "chat/m", { messages, min_p: 0.1 });
  assert.deepEqual([sent.messages, sent.min_p], [[{ role: "system", content: "A\n\nB" }, hi], 0.1]);
});

test("text ends at a stop sequence that the target does not take, streamed or not", async (t) => {
  const stage = await startStage(t, routes);
  stage.answer = (_, response) => {
    sendJson(response, claudeReply({ type: "text", text: "One.\n\nTwo." }));
    return true;
  };
  const request = { messages: [hi], stop: ["\n\n", "END"] };
  const { choices } = await jsonOf(stage.post("chat", "claude", request));
  assert.deepEqual([choices[0].message.content, stage.requests[0].body.stop_sequences], ["One.", ["END"]]);
  const streamed = await (await stage.post("chat", "claude", { ...request, stream: true })).text();
  assert.match(streamed, /One\./);
  assert.doesNotMatch(streamed, /Two/);
});

test("a custom tool in a namespace is called through a chat model", async (t) => {
  const stage = await startStage(t, routes);
  stage.answer = ({ body }, response) => {
    const reply = chatCompletion(null, "tool_calls");
    const call = { name: body.tools[0].function.name, arguments: '{"input":"ls -l"}' };
    reply.choices[0].message.tool_calls = [{ id: "call_1", type: "function", function: call }];
    sendJson(response, reply);
    return true;
  };
  const tools = [{ type: "namespace", name: "box.v1", tools: [{ type: "custom", name: "run" }] }];
  const { output } = await jsonOf(stage.post("responses", "chat", { input: [hi], tools }));
  const { type, namespace, name, input } = output.at(-1);
  assert.deepEqual([type, namespace, name, input], ["custom_tool_call", "box.v1", "run", "ls -l"]);
});

test("a Responses host that takes only functions gets them", async (t) => {
  const stage = await startStage(t, routes);
  stage.refuse(/"custom"/, { message: "malformed request: unknown tool type" });
  const sent = await stage.sent("responses", "responses", {
    input: [hi],
    tools: [{ type: "custom", name: "run" }],
  });
  assert.deepEqual([sent.tools[0].type, sent.tools[0].parameters.required], ["function", ["input"]]);
});

test("params and extra_body reach the provider", async (t) => {
  const target = { target: "gemini/m", params: { set: { top_k: 3 } }, extra_body: { labels: { team: "a" } } };
  const stage = await startStage(t, { r: { params: { default: { temperature: 0 } }, chain: [target] } });
  for (const [caller, request] of [
    ["chat", { messages: [hi] }],
    ["gemini", { contents: [{ parts: [{ text: "Hi" }] }] }],
  ]) {
    const { generationConfig, labels } = await stage.sent(caller, "r", request);
    assert.deepEqual([generationConfig.temperature, generationConfig.topK, labels], [0, 3, { team: "a" }]);
  }
});

test("a caller of Claude on Vertex can be served by Anthropic", async (t) => {
  const mock = await startMock(
    (_, response) => sendJson(response, claudeReply({ type: "text", text: "Hello." })),
    { t },
  );
  const providers = { anthropic: { type: "anthropic", base_url: mock.url, api_key: "k" } };
  const proxy = await startBackstop({ providers, routes: { "claude@1": ["anthropic/m"] } }, { t });
  const path = "/v1/projects/p/locations/global/publishers/anthropic/models/claude@1";
  const request = { anthropic_version: "vertex-2023-10-16", max_tokens: 99, messages: [hi] };
  assert.equal((await jsonOf(proxy.post(`${path}:rawPredict`, request))).content[0].text, "Hello.");
  assert.deepEqual(mock.requests[0].body, { max_tokens: 99, messages: [hi], model: "m" });
  const streamed = await proxy.post(`${path}:streamRawPredict`, { ...request, stream: true });
  assert.match(await streamed.text(), /Hello\.[^]*message_stop/);
});

test("Mistral and Claude on Vertex get requests in their own form at once", async (t) => {
  const answer = ({ url }, response) =>
    sendJson(
      response,
      url.includes("claude") ? claudeReply({ type: "text", text: "Hello." }) : chatCompletion("Hello."),
    );
  const mock = await startMock(answer, { t });
  const providers = {
    mistral: { type: "mistral", base_url: `${mock.url}/v1`, api_key: "k" },
    vertex: { type: "vertex", base_url: `${mock.url}/v1/projects/p/locations/global`, api_key: "k" },
  };
  const proxy = await startBackstop({ providers }, { t });
  const id = "call_0123456789abcdef";
  const call = { id, type: "function", function: { name: "f", arguments: "{}" } };
  const messages = [
    hi,
    { role: "assistant", tool_calls: [call] },
    { role: "tool", tool_call_id: id, content: "7" },
  ];
  for (const model of ["mistral/mistral-large-latest", "vertex/claude-haiku-4-5@20251001"]) {
    await jsonOf(proxy.post("/v1/chat/completions", { model, messages, max_completion_tokens: 99 }));
  }
  const [mistral, claude] = mock.requests;
  assert.match(mistral.body.messages[2].tool_call_id, /^[a-zA-Z0-9]{9}$/);
  assert.deepEqual([mistral.body.max_tokens, mistral.body.max_completion_tokens], [99, undefined]);
  assert.match(claude.url, /publishers\/anthropic\/models\/claude-haiku-4-5@20251001:rawPredict$/);
  assert.deepEqual([claude.body.anthropic_version, claude.body.model], ["vertex-2023-10-16", undefined]);
});
