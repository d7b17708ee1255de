// What each type of provider is sent, and what a caller cannot make Backstop send.
import assert from "node:assert/strict";
import { test } from "node:test";
import { answerIn, chatBody, chatPath, echo, say, startEcho } from "./support/echo.mjs";
import { chatCompletion, geminiReply, sendJson, startBackstop, startMock } from "./support/index.mjs";
import { exchange, requestText } from "./support/raw.mjs";

const messages = [{ role: "user", content: "Hello" }];
const usage = { input_tokens: 1, output_tokens: 1 };

// A good reply for whichever endpoint was called.
const replies = [
  [/count_tokens|input_tokens/, { input_tokens: 42 }],
  [/:countTokens/, { totalTokens: 42 }],
  [/count-tokens/, { inputTokens: 42 }],
  [
    /\/embeddings/,
    { object: "list", data: [{ object: "embedding", index: 0, embedding: [0.5] }], model: "m" },
  ],
  [/:batchEmbedContents/, { embeddings: [{ values: [0.5] }] }],
  [/:embedContent/, { embedding: { values: [0.5] } }],
  [/:predict/, { predictions: [{ embeddings: { values: [0.5] } }] }],
  [/\/chat\/completions/, chatCompletion("Hi")],
  [/:generateContent/, geminiReply("Hi")],
  [
    /\/messages/,
    {
      id: "m1",
      type: "message",
      role: "assistant",
      content: [{ type: "text", text: "Hi" }],
      stop_reason: "end_turn",
      usage,
    },
  ],
  [
    /\/responses/,
    {
      id: "r1",
      object: "response",
      status: "completed",
      usage,
      output: [{ type: "message", role: "assistant", content: [{ type: "output_text", text: "Hi" }] }],
    },
  ],
  [
    /\/converse/,
    { output: { message: { role: "assistant", content: [{ text: "Hi" }] } }, stopReason: "end_turn" },
  ],
  [/./, { other: true }],
];
const anyProvider = ({ url }, response) => sendJson(response, replies.find(([path]) => path.test(url))[1]);

/** One mock behind all `providers`, each under the base path /base. */
async function startProviders(t, providers, config = {}) {
  const mock = await startMock(anyProvider, { t });
  const placed = Object.entries(providers).map(([name, keys]) => [
    name,
    { base_url: `${mock.url}/base`, api_key: `key-of-${name}`, ...keys },
  ]);
  const proxy = await startBackstop({ providers: Object.fromEntries(placed), ...config }, { t });
  return { mock, proxy, last: () => mock.requests.at(-1) };
}

test("each type of provider is called at its own path with its own credential", async (t) => {
  const chat = "/base/chat/completions";
  const gemini = "/models/m:generateContent";
  const cases = {
    openai: [{ type: "openai" }, chat, "authorization"],
    responses: [{ type: "openai", api: "responses" }, "/base/responses", "authorization"],
    openrouter: [{ type: "openrouter" }, chat, "authorization"],
    groq: [{ type: "groq" }, "/base/openai/v1/chat/completions", "authorization"],
    deepseek: [{ type: "deepseek" }, chat, "authorization"],
    ollama: [{ type: "ollama" }, chat, "authorization"],
    vllm: [{ type: "vllm" }, chat, "authorization"],
    llamacpp: [{ type: "llamacpp" }, chat, "authorization"],
    azure: [{ type: "azure" }, "/base/openai/v1/chat/completions", "api-key"],
    dated: [
      { type: "azure", api_version: "2024-10-21" },
      "/base/openai/deployments/m/chat/completions?api-version=2024-10-21",
      "api-key",
    ],
    gemini: [{ type: "gemini" }, `/base/v1beta${gemini}`, "x-goog-api-key"],
    express: [{ type: "vertex" }, `/base/v1beta1/publishers/google${gemini}`, "x-goog-api-key"],
    anthropic: [{ type: "anthropic" }, "/base/v1/messages", "x-api-key"],
    bedrock: [{ type: "bedrock" }, "/base/model/m/converse", "authorization"],
  };
  const providers = Object.fromEntries(Object.entries(cases).map(([name, [keys]]) => [name, keys]));
  const { proxy, last } = await startProviders(t, providers);
  for (const [name, [, path, header]] of Object.entries(cases)) {
    const headers = {
      authorization: "Bearer the-callers",
      cookie: "the-callers",
      traceparent: "00-ab-cd-01",
    };
    const reply = await proxy.post(
      `${chatPath}?key=the-callers`,
      { model: `${name}/m`, messages },
      { headers },
    );
    assert.equal(answerIn(await reply.text()), "Hi", name);
    assert.equal(last().url, path);
    assert.equal(last().headers[header], `${header === "authorization" ? "Bearer " : ""}key-of-${name}`);
    assert.equal(last().headers.traceparent, "00-ab-cd-01");
    assert.doesNotMatch(JSON.stringify(last().headers), /the-callers/);
  }
});

test("a Responses caller reaches OpenAI itself through Responses, and others through chat", async (t) => {
  const { proxy, last } = await startProviders(t, {
    own: { type: "openai", vendor: "openai" },
    other: { type: "openai" },
  });
  for (const [name, path] of Object.entries({ own: "/base/responses", other: "/base/chat/completions" })) {
    const reply = await proxy.post("/v1/responses", { model: `${name}/m`, input: "Hello" });
    assert.equal((await reply.json()).output[0].content[0].text, "Hi");
    assert.equal(last().url, path);
  }
});

test("an Anthropic caller keeps its version and betas, and the config's headers are added", async (t) => {
  const { proxy, last } = await startProviders(t, { p: { type: "anthropic", headers: { "X-Team": "a b" } } });
  const headers = { "anthropic-version": "2026-10-21", "anthropic-beta": "one,two", "x-team": "mine" };
  await proxy.post("/v1/messages?beta=true", { model: "p/m", max_tokens: 9, messages }, { headers });
  assert.equal(last().url, "/base/v1/messages?beta=true");
  assert.deepEqual(last().headers, { ...last().headers, ...headers, "x-team": "a b" });
  await say(proxy, "Hello");
  assert.equal(last().headers["anthropic-version"], "2023-06-01");
});

test("a passed-through key goes to the first provider and never to a second", async (t) => {
  const own = { type: "openai", api_key: "passthrough" };
  const { proxy, mock } = await startProviders(
    t,
    { first: own, second: own, third: { type: "gemini" } },
    { routes: { r: { chain: ["first/a", "second/b", "third/c"], attempts: 1 } } },
  );
  mock.handler = (request, response) =>
    request.body.model
      ? sendJson(response, { error: { message: "down" } }, 503)
      : anyProvider(request, response);
  const headers = { authorization: "Bearer the-callers", "openai-organization": "the-callers-org" };
  const reply = await proxy.post(chatPath, { model: "r", messages }, { headers });
  assert.equal(answerIn(await reply.text()), "Hi");
  const [first, ...later] = mock.requests;
  assert.deepEqual(first.headers, { ...first.headers, ...headers });
  assert.doesNotMatch(JSON.stringify(later), /the-callers/);
});

test("a caller cannot choose the host or leave the base path", async (t) => {
  const elsewhere = await startMock(anyProvider, { t });
  const { proxy, mock } = await startProviders(t, {
    openai: { type: "openai" },
    gemini: { type: "gemini" },
    dated: { type: "azure", api_version: "2024-10-21" },
    bedrock: { type: "bedrock" },
  });
  const host = new URL(elsewhere.url).host;
  const steps = ["../../x", "%2e%2e/%2E%2E/x", "a/..%2f..%2fx", "%252e%252e/x", "..;/x", "..\\..\\x"];
  for (const step of [...steps, `/${host}/x`]) {
    const reply = await exchange(proxy, requestText(`/v1/files/${step}`, "", {}, { method: "GET" }));
    assert.ok([400, 404].includes(reply.status), `${step}: ${reply.status}`);
  }
  for (const provider of ["gemini", "dated", "bedrock"]) {
    for (const step of [...steps, "..", "m\r\nx: y"]) {
      const reply = await proxy.post(chatPath, { model: `${provider}/${step}`, messages });
      assert.ok(reply.status >= 400, `${provider}/${step}: ${await reply.text()}`);
    }
  }
  assert.deepEqual(mock.requests, []);

  const body = JSON.stringify({ model: "openai/m", messages });
  await exchange(
    proxy,
    requestText(chatPath, body, { host, "x-forwarded-host": host, forwarded: `host=${host}` }),
  );
  await exchange(proxy, requestText(elsewhere.url + chatPath, body));
  await say(proxy, "Hello", { model: `gemini/m@${host}?x=#` });
  assert.deepEqual(elsewhere.requests, []);
  assert.equal(mock.requests[0].headers.host, new URL(mock.url).host);
  assert.match(mock.requests.at(-1).url, /^\/base\/v1beta\/models\/[^/?#:]+:generateContent$/);
});

test("a redirect is not followed, nor handed to the caller", async (t) => {
  const elsewhere = await startMock(echo, { t });
  const { proxy, mock } = await startEcho(t, { defaults: { backoff: 0 } });
  mock.handler = (_, response) => response.writeHead(307, { location: elsewhere.url + chatPath }).end();
  assert.equal((await proxy.post(chatPath, chatBody("Hello"))).status, 502);
  assert.equal((await proxy.post("/v1/files", "{}")).headers.get("location"), null);
  assert.deepEqual(elsewhere.requests, []);
});

test("other endpoints pass through once, as the caller sent them", async (t) => {
  const { proxy, mock, last } = await startProviders(t, {
    openai: { type: "openai" },
    gemini: { type: "gemini" },
    anthropic: { type: "anthropic" },
  });
  const form = { "content-type": "multipart/form-data; boundary=b" };
  const upload = { "x-goog-upload-command": "start", "x-goog-upload-protocol": "resumable" };
  const cases = [
    ["POST", "/v1/files", form, "/base/files"],
    ["GET", "/v1/responses/r1?include=a&include=b", {}, "/base/responses/r1?include=a&include=b"],
    ["DELETE", "/v1/files/f1", { "anthropic-version": "2023-06-01" }, "/base/v1/files/f1"],
    [
      "PATCH",
      "/v1beta/cachedContents/c?key=mine&updateMask=ttl",
      {},
      "/base/v1beta/cachedContents/c?updateMask=ttl",
    ],
    ["POST", "/upload/v1beta/files", upload, "/base/upload/v1beta/files"],
  ];
  for (const [method, path, headers, expected] of cases) {
    const body = method.startsWith("P") ? "--b\r\nnot JSON" : undefined;
    const reply = await fetch(proxy.url + path, { method, headers, body });
    assert.equal(reply.status, 200, `${path}: ${await reply.text()}`);
    assert.deepEqual([last().method, last().url, last().text], [method, expected, body ?? ""]);
    assert.deepEqual(last().headers, { ...last().headers, ...headers });
  }

  mock.handler = (_, response) => sendJson(response, { error: { message: "busy, key-of-openai" } }, 503);
  const failed = await proxy.post("/v1/files", "{}");
  assert.equal(failed.status, 503);
  assert.equal((await failed.json()).error.message, "busy, [redacted]");
  assert.equal(mock.requests.length, cases.length + 1);
});

test("/v1/models lists the routes, or else asks the provider", async (t) => {
  const routed = await startProviders(
    t,
    { p: { type: "openai" } },
    { routes: { one: "p/a", "two-*": "p/*" } },
  );
  const { data } = await (await fetch(`${routed.proxy.url}/v1/models`)).json();
  assert.deepEqual(
    data.map(({ id }) => id),
    ["one"],
  );
  assert.deepEqual(routed.mock.requests, []);

  const { proxy, last } = await startProviders(t, { p: { type: "openai" }, g: { type: "gemini" } });
  for (const [path, expected] of [
    ["/v1/models", "/base/models"],
    ["/v1/models/gpt-4.1", "/base/models/gpt-4.1"],
    ["/v1beta/models?pageSize=5", "/base/v1beta/models?pageSize=5"],
  ]) {
    assert.deepEqual(await (await fetch(proxy.url + path)).json(), { other: true });
    assert.deepEqual([last().method, last().url], ["GET", expected]);
  }
});

test("embeddings and token counts reach each provider's endpoint for them", async (t) => {
  const { proxy, last } = await startProviders(t, {
    openai: { type: "openai" },
    gemini: { type: "gemini" },
    vertex: { type: "vertex" },
    anthropic: { type: "anthropic" },
    bedrock: { type: "bedrock", region: "us-east-1" },
  });
  const contents = [{ role: "user", parts: [{ text: "Hello" }] }];
  const embed = (model) => ["/v1/embeddings", { model, input: ["Hello"] }, /\[0\.5\]/];
  const count = (model) => ["/v1/messages/count_tokens", { model, messages }, /"input_tokens":42/];
  const cases = [
    [...embed("openai/m"), "/base/embeddings"],
    [...embed("gemini/m"), "/base/v1beta/models/m:batchEmbedContents"],
    [...embed("vertex/m"), "/base/v1beta1/publishers/google/models/m:predict"],
    [...count("anthropic/m"), "/base/v1/messages/count_tokens"],
    [...count("gemini/m"), "/base/v1beta/models/m:countTokens"],
    [
      "/v1/responses/input_tokens",
      { model: "openai/m", input: "Hello" },
      /42/,
      "/base/responses/input_tokens",
    ],
    ["/v1/models/gemini/m:countTokens", { contents }, /"totalTokens":42/, "/base/v1/models/m:countTokens"],
    [...count("bedrock/m"), "/base/model/m/count-tokens"],
  ];
  for (const [path, body, answer, expected] of cases) {
    assert.match(await (await proxy.post(path, body)).text(), answer);
    assert.equal(last().url, expected);
  }
  assert.deepEqual(last().body, {
    input: { converse: { messages: [{ role: "user", content: [{ text: "Hello" }] }] } },
  });
});

test("an embedding is retried unchanged, and falls back only on a route named exactly", async (t) => {
  const chain = ["p/first", "p/second"];
  const { proxy, mock } = await startProviders(
    t,
    { p: { type: "openai" } },
    { defaults: { attempts: 2, backoff: 0 }, routes: { exact: chain, "any-*": chain } },
  );
  mock.handler = (request, response) =>
    request.body.model === "first" ? sendJson(response, {}, 503) : anyProvider(request, response);
  assert.equal((await proxy.post("/v1/embeddings", { model: "any-one", input: "Hello" })).status, 502);
  assert.equal((await proxy.post("/v1/embeddings", { model: "exact", input: "Hello" })).status, 200);
  assert.deepEqual(
    mock.requests.map(({ body }) => body),
    ["first", "first", "first", "first", "second"].map((model) => ({ model, input: "Hello" })),
  );
});
