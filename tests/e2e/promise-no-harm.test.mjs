// What works against a provider works through Backstop, for no more calls, tokens or quota. Each generated
// request is sent both ways, to a provider that limits, bills and screens as the real ones do.
import assert from "node:assert/strict";
import { test } from "node:test";
import { apis } from "./sdks/providers.mjs";
import { readReply } from "./sdks/read-reply.mjs";
import { sendJson, sse, startBackstop, startMock } from "./support/index.mjs";
import { ask } from "./support/operations.mjs";
import { seeded } from "./support/seeded.mjs";

const schema = {
  type: "object",
  properties: { rows: { type: "array", items: { type: "string" } } },
  required: ["rows"],
  additionalProperties: false,
};
const tool = { name: "save", description: "Saves rows." };

// For each API: the path under a provider's base URL, the body, and the token limit that a body asks for.
const dialects = {
  chat: {
    path: () => "/v1/chat/completions",
    body: ({ model, prompt, stream, limit, form }) => ({
      ...{ model, stream, max_completion_tokens: limit, messages: [{ role: "user", content: prompt }] },
      ...(stream && { stream_options: { include_usage: true } }),
      ...(form === "schema" && {
        response_format: { type: "json_schema", json_schema: { name: "r", schema } },
      }),
      ...(form === "tool" && { tools: [{ type: "function", function: { ...tool, parameters: schema } }] }),
    }),
    limit: (body) => body.max_completion_tokens ?? body.max_tokens,
  },
  responses: {
    path: () => "/v1/responses",
    body: ({ model, prompt, stream, limit, form }) => ({
      ...{ model, stream, max_output_tokens: limit, input: prompt },
      ...(form === "schema" && { text: { format: { type: "json_schema", name: "r", schema } } }),
      ...(form === "tool" && { tools: [{ type: "function", ...tool, parameters: schema }] }),
    }),
    limit: (body) => body.max_output_tokens,
  },
  anthropic: {
    path: () => "/v1/messages",
    body: ({ model, prompt, stream, limit = 64000, form }) => ({
      ...{ model, stream, max_tokens: limit, messages: [{ role: "user", content: prompt }] },
      ...(form === "schema" && { output_config: { format: { type: "json_schema", schema } } }),
      ...(form === "tool" && { tools: [{ ...tool, input_schema: schema }] }),
    }),
    limit: (body) => body.max_tokens,
  },
  gemini: {
    path: ({ model, stream, vertex }) =>
      `/v1beta${vertex ? "1/publishers/google" : ""}/models/${model}:` +
      (stream ? "streamGenerateContent?alt=sse" : "generateContent"),
    body: ({ prompt, limit, form }) => ({
      contents: [{ role: "user", parts: [{ text: prompt }] }],
      generationConfig: {
        maxOutputTokens: limit,
        ...(form === "schema" && { responseMimeType: "application/json", responseJsonSchema: schema }),
      },
      ...(form === "tool" && {
        tools: [{ functionDeclarations: [{ ...tool, parametersJsonSchema: schema }] }],
      }),
    }),
    limit: (body) => body.generationConfig?.maxOutputTokens,
  },
};

const hosts = [
  { name: "openai", api: "chat", model: "gpt-4.1", chargesLimit: true, config: { vendor: "openai" } },
  {
    name: "thinker",
    api: "chat",
    model: "gpt-5",
    chargesLimit: true,
    thinks: true,
    config: { vendor: "openai" },
  },
  {
    name: "stored",
    api: "responses",
    model: "gpt-5",
    chargesLimit: true,
    thinks: true,
    config: { vendor: "openai" },
  },
  { name: "groq", api: "chat", model: "llama-3.3-70b", chargesLimit: true, config: { type: "groq" } },
  { name: "local", api: "chat", model: "qwen3", config: { type: "vllm" } },
  { name: "claude", api: "anthropic", model: "claude-sonnet-4-6", config: { type: "anthropic" } },
  { name: "google", api: "gemini", model: "gemini-3-flash", config: { type: "gemini" } },
  { name: "vertex", api: "gemini", model: "gemini-3-flash", vertex: true, config: { type: "vertex" } },
];

const rowsOf = {
  varied: (random) => Array.from({ length: 1 + random.below(60) }, () => `row ${random.below(1e9)}`),
  equal: (random) => Array(2 + random.below(40)).fill("normal"),
  odd: () => ["- [ ] open", "string[] and {}", 'a "quote"\n\ttabbed', "Grüße 🙂", "<b>bold</b>", "3"],
  none: () => [],
};

function generate(seed) {
  const random = seeded(seed);
  const host = random.pick(hosts);
  const form = random.pick(["text", "schema", "tool"]);
  const stream = random.chance(0.5);
  const rows = random.pick(Object.values(rowsOf))(random);
  // Unseen, a long answer outgrows the default limit once for each route and schema.
  const seen = stream || host.chargesLimit || (form === "schema" && !host.vertex);
  const tokens = host.thinks ? random.pick([50, 20000, 90000]) : random.pick([50, seen ? 30000 : 9000]);
  const answer = {
    text: { schema: JSON.stringify({ rows }), text: `Rows: ${rows.join(", ")}.`, tool: "I will save them." }[
      form
    ],
    calls: form === "tool" ? [{ name: tool.name, args: { rows } }] : [],
  };
  const limit = random.chance(0.3) ? tokens + 100 : undefined;
  return {
    host,
    answer,
    tokens,
    request: { prompt: `Case ${seed}.`, stream, limit, form, vertex: host.vertex },
  };
}

function provide({ host, answer, tokens }, bill, request, response) {
  const api = apis[host.api];
  const limit = dialects[host.api].limit(request.body);
  const stream = Boolean(request.body.stream ?? request.url.includes(":stream"));
  bill.calls++;
  bill.tokens += Math.min(tokens, limit ?? tokens);
  if (host.chargesLimit) bill.quota += limit ?? 0;
  if (host.vertex) bill.screened &&= !stream;
  if (limit < tokens) return sendJson(response, { error: { message: "It needs more tokens." } }, 500);
  const said = { ...answer, request: request.body };
  if (!stream) return sendJson(response, api.whole(said));
  response.writeHead(200, { "content-type": "text/event-stream" });
  const frame = api.frame ?? ((event) => sse(event, event.type));
  return response.end(api.events(said).map(frame).join(""));
}

test("generated requests get the same result, at the same cost, as without a proxy", async (t) => {
  const mock = await startMock(() => {}, { t });
  const providers = hosts.map(({ name, api, config }) => {
    const base_url = mock.url + (api === "chat" || api === "responses" ? "/v1" : "");
    return [name, { type: "openai", base_url, api_key: "provider-key", ...config }];
  });
  const routes = hosts.map(({ name, model }) => [name, [`${name}/${model}`]]);
  const config = { providers: Object.fromEntries(providers), routes: Object.fromEntries(routes) };
  const proxy = await startBackstop(config, { t });

  async function send(url, model, generated) {
    const bill = { calls: 0, tokens: 0, quota: 0, screened: true };
    mock.handler = (request, response) => provide(generated, bill, request, response);
    const { api } = generated.host;
    const request = { ...generated.request, model };
    const body = JSON.stringify(dialects[api].body(request));
    const reply = await fetch(url + dialects[api].path(request), { method: "POST", body });
    const bytes = Buffer.from(await reply.arrayBuffer());
    assert.equal(reply.status, 200, `${body}: ${bytes}`);
    return { bill, result: readReply(api, bytes, request.stream) };
  }

  for (let seed = 0; seed < 400; seed++) {
    const generated = generate(seed);
    const direct = await send(mock.url, generated.host.model, generated);
    const proxied = await send(proxy.url, generated.host.name, generated);
    const about = `seed ${seed}: ${generated.host.name}, ${JSON.stringify(generated.request)}`;
    assert.deepEqual({ about, ...proxied }, { about, ...direct });
  }
});

test("a thinking budget comes on top of the limit, whether it is the caller's level or in params", async (t) => {
  const mock = await startMock((request, response) => sendJson(response, {}, 404), { t });
  const providers = { g: { type: "gemini", base_url: mock.url, api_key: "provider-test-key" } };
  const chain = ["g/gemini-2.5-pro"];
  const routes = { plain: chain, deep: { chain, params: { set: { reasoning: 20000 } } } };
  const proxy = await startBackstop({ providers, routes }, { t });
  await ask(proxy, "plain", { reasoning_effort: "high" });
  await ask(proxy, "deep");
  assert.deepEqual(
    mock.requests.map(({ body }) => {
      const { maxOutputTokens, thinkingConfig } = body.generationConfig;
      return maxOutputTokens - thinkingConfig.thinkingBudget;
    }),
    [16384, 16384],
  );
});

test("the conversation that is built to translate counts among the bytes in flight", async (t) => {
  const mock = await startMock((request, response) => sendJson(response, {}, 404), { t });
  const provider = (type) => ({ type, base_url: mock.url, api_key: "provider-test-key" });
  const providers = { same: provider("openai"), other: provider("gemini") };
  const proxy = await startBackstop({ providers, limits: { bytes_in_flight: "8MB" } }, { t });
  const messages = Array.from({ length: 25_001 }, (_, i) => ({
    role: i % 2 ? "assistant" : "user",
    content: "a",
  }));
  assert.equal((await ask(proxy, "same/model", { messages })).status, 404);
  assert.equal((await ask(proxy, "other/model", { messages })).status, 503);
});
