// Who may call, and where keys go.
import Anthropic from "@anthropic-ai/sdk";
import { GoogleGenAI } from "@google/genai";
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import { join } from "node:path";
import { describe, test } from "node:test";
import OpenAI from "openai";
import * as support from "./support/index.mjs";
import { answer, ask, levelFormat, refuse, startModels, statsOf, statusOf } from "./support/operations.mjs";

const { beginStream, chatChunk, geminiReply, runBackstop, sendJson, sendStream, sse } = support;
const { startBackstop, startMock } = support;
const [fullKey, narrowKey] = ["client-key-for-everything", "client-key-for-one-route"];
const bearer = (key) => ({ authorization: `Bearer ${key}` });
const hello = [{ role: "user", content: "Hello" }];

async function startGuarded(t, rest) {
  const mock = await startModels({}, { t });
  const config = {
    providers: { p: mock.provider },
    routes: { work: ["p/m"], costly: ["p/big"] },
    clients: { full: fullKey, narrow: { key: narrowKey, routes: ["work"] } },
    ...rest,
  };
  return { mock, proxy: await startBackstop(config, { t }) };
}

/** Unlike fetch, this sends any Host and leaves the path as it is. It always connects to the proxy. */
async function rawStatus(proxy, path, headers, body) {
  const { hostname, port } = new URL(proxy.url);
  const request = http.request({
    hostname,
    port,
    path,
    headers,
    method: body ? "POST" : "GET",
    agent: false,
  });
  const [reply] = await once(request.end(body && JSON.stringify(body)), "response");
  await once(reply.resume(), "end");
  return reply.statusCode;
}

describe("client keys", () => {
  const callers = {
    openai: (url, apiKey) =>
      new OpenAI({ baseURL: `${url}/v1`, apiKey }).chat.completions.create({
        model: "work",
        messages: hello,
      }),
    anthropic: (baseURL, apiKey) =>
      new Anthropic({ baseURL, apiKey }).messages.create({ model: "work", max_tokens: 9, messages: hello }),
    google: (baseUrl, apiKey) =>
      new GoogleGenAI({ apiKey, httpOptions: { baseUrl } }).models.generateContent({
        model: "work",
        contents: "Hello",
      }),
  };

  test("are taken from each SDK, and from each header and the query, and go no further", async (t) => {
    const { mock, proxy } = await startGuarded(t);
    const chat = (headers) =>
      statusOf(`${proxy.url}/v1/chat/completions`, {
        method: "POST",
        headers,
        body: JSON.stringify({ model: "work", messages: hello }),
      });
    const places = [
      ...Object.values(callers).map(
        (call) => (key) =>
          call(proxy.url, key).then(
            () => 200,
            (error) => error.status,
          ),
      ),
      ...["x-api-key", "x-goog-api-key", "api-key", "x-backstop-key"].map(
        (name) => (key) => chat({ [name]: key }),
      ),
      (key) =>
        rawStatus(
          proxy,
          `/v1beta/models/work:generateContent?key=${key}`,
          {},
          { contents: [{ parts: [{ text: "Hello" }] }] },
        ),
    ];
    for (const call of places) {
      assert.equal(await call(fullKey), 200, String(call));
      for (const wrong of [fullKey.slice(0, -1), `${fullKey}x`, fullKey.toUpperCase()]) {
        assert.equal(await call(wrong), 401, String(call));
      }
    }
    assert.equal(await chat({}), 401);
    assert.equal(mock.requests.length, places.length);
    assert.doesNotMatch(JSON.stringify(mock.requests), /client-key/);
    await proxy.stop();
    assert.equal(proxy.log.filter((line) => line.client === "full").length, places.length);
    assert.doesNotMatch(proxy.lines.join("\n"), /client-key/i);
  });

  test("can be limited to routes", async (t) => {
    const { mock, proxy } = await startGuarded(t);
    const headers = bearer(narrowKey);
    for (const [model, status] of [
      ["work", 200],
      ["costly", 403],
      ["p/big", 403],
      ["unknown", 403],
    ]) {
      assert.equal((await ask(proxy, model, { headers })).status, status, model);
    }
    assert.equal(await statusOf(`${proxy.url}/v1/files`, { headers }), 403);
    const { data } = await (await fetch(`${proxy.url}/v1/models`, { headers })).json();
    assert.deepEqual(
      data.map(({ id }) => id),
      ["work"],
    );
    assert.equal(mock.requests.length, 1);
  });

  test("guard the figures, but not the probes or the empty page", async (t) => {
    const { proxy } = await startGuarded(t);
    for (const path of ["/stats", "/metrics", "/v1/models"]) {
      const statuses = [{}, bearer("wrong"), bearer(fullKey)].map((headers) =>
        statusOf(proxy.url + path, { headers }),
      );
      assert.deepEqual(await Promise.all(statuses), [401, 401, 200], path);
    }
    for (const path of ["/ui/../stats", "//stats", "/stats?/healthz", "/healthz/../metrics", "/%73tats"]) {
      assert.equal(await rawStatus(proxy, path), 401, path);
    }
    for (const path of ["/healthz", "/readyz", "/ui"]) assert.equal(await statusOf(proxy.url + path), 200);
    assert.doesNotMatch(await (await fetch(`${proxy.url}/ui`)).text(), /costly/);
  });

  test("are required beyond loopback", async () => {
    const config = { providers: { p: { type: "openai", base_url: "http://127.0.0.1:1/v1" } } };
    for (const listen of ["0.0.0.0:0", "[::]:0"]) {
      const { code, stderr } = await runBackstop(["serve", "--listen", listen], { config });
      assert.notEqual(code, 0);
      assert.match(stderr, /clients.*allow_anonymous/);
    }
  });
});

describe("without client keys", () => {
  test("a web page can neither spend credit nor read the figures", async (t) => {
    const { mock, proxy } = await startGuarded(t, {
      clients: undefined,
      allowed_hosts: ["proxy.example"],
      allowed_origins: ["http://app.example"],
    });
    const { port } = new URL(proxy.url);
    const cases = [
      [{}, 200],
      [{ host: `localhost:${port}` }, 200],
      [{ host: `[::1]:${port}` }, 200],
      [{ host: `proxy.example:${port}` }, 200],
      [{ origin: proxy.url }, 200],
      [{ origin: "http://app.example" }, 200],
      [{ origin: "https://page.example" }, 403],
      [{ origin: "http://app.example.page.example" }, 403],
      [{ origin: "http://127.0.0.1:1" }, 403],
      [{ origin: "null" }, 403],
      [{ "sec-fetch-site": "cross-site" }, 403],
      [{ host: `page.example:${port}` }, 403],
      [{ host: `page.example:${port}`, origin: `http://page.example:${port}` }, 403],
      [{ host: "localhost.page.example" }, 403],
      [{ host: "127.0.0.1.page.example" }, 403],
    ];
    for (const [headers, status] of cases) {
      const call = await rawStatus(proxy, "/v1/chat/completions", headers, {
        model: "work",
        messages: hello,
      });
      assert.deepEqual(
        [call, await rawStatus(proxy, "/stats", headers)],
        [status, status],
        JSON.stringify(headers),
      );
    }
    assert.equal(mock.requests.length, cases.filter(([, status]) => status === 200).length);
  });
});

describe("what goes upstream", () => {
  const credentialsAt = (mock) => mock.requests.map(({ headers }) => headers.authorization);

  test("a caller's credential reaches the first passthrough provider only", async (t) => {
    const mocks = await Promise.all(
      [{ m: refuse(404) }, { m: refuse(404) }, {}].map((models) => startModels(models, { t })),
    );
    const [a, b] = mocks.map(({ provider }) => ({ ...provider, api_key: "passthrough" }));
    const config = { providers: { a, b, c: mocks[2].provider }, routes: { work: ["a/m", "b/m", "c/m"] } };
    const proxy = await startBackstop(config, { t });
    const headers = {
      ...bearer("callers-own-key"),
      "x-api-key": "callers-own-key",
      cookie: "callers-own-key",
    };
    assert.equal((await ask(proxy, "work", { headers })).outcome, "fallback");
    assert.deepEqual(mocks.map(credentialsAt), [
      ["Bearer callers-own-key"],
      [],
      ["Bearer provider-test-key"],
    ]);
    assert.doesNotMatch(JSON.stringify(mocks[2].requests), /callers-own-key/);
  });

  test("a client key is not passed through", async (t) => {
    const mock = await startModels({}, { t });
    const config = { providers: { p: { ...mock.provider, api_key: "passthrough" } }, clients: [fullKey] };
    const proxy = await startBackstop(config, { t });
    await ask(proxy, "p/m", { headers: bearer(fullKey) });
    await ask(proxy, "p/m", { headers: { ...bearer("callers-own-key"), "x-backstop-key": fullKey } });
    assert.equal(credentialsAt(mock).at(-1), "Bearer callers-own-key");
    assert.doesNotMatch(JSON.stringify(mock.requests), /client-key/);
  });

  test("no header, path or model name leaves the base URL, and no redirect is followed", async (t) => {
    const elsewhere = await startMock(answer("elsewhere"), { t });
    const mock = await startMock((request, response) => sendJson(response, geminiReply("fine")), { t });
    const providers = {
      gemini: { type: "gemini", base_url: `${mock.url}/base`, api_key: "provider-test-key" },
      openai: { type: "openai", base_url: `${mock.url}/base/v1`, api_key: "provider-test-key" },
    };
    const proxy = await startBackstop({ providers, defaults: { attempts: 1 } }, { t });
    const other = new URL(elsewhere.url).host;
    for (const model of [
      "../../../x",
      "%2e%2e/%2e%2e/%2e%2e/x",
      "..\\..\\..\\x",
      "m?alt=x#",
      `@${other}/`,
      "m\r\nx-extra: 1",
    ]) {
      await ask(proxy, `gemini/${model}`, { headers: { "x-forwarded-host": other } });
    }
    for (const path of [
      "/v1/files/../../../x",
      "/v1/files/%2e%2e/%2E%2E/%2e%2e/x",
      "/v1/files/..%2f..%2f..%2fx",
      `//${other}/v1/files`,
      `http://${other}/v1/files`,
    ]) {
      await rawStatus(proxy, path);
    }
    assert.ok(mock.requests.length > 0);
    for (const { url, headers } of mock.requests) {
      assert.match(new URL(decodeURIComponent(url), mock.url).pathname, /^\/base\//, url);
      assert.doesNotMatch(url, /\?alt=x/);
      assert.equal(headers["x-extra"], undefined);
    }

    mock.handler = (request, response) => response.writeHead(307, { location: elsewhere.url }).end();
    assert.equal((await ask(proxy, "openai/m")).status, 502);
    const passed = await fetch(`${proxy.url}/v1/files`, { redirect: "manual" });
    assert.equal(passed.headers.get("location"), null);
    assert.equal(elsewhere.connections, 0);
  });

  test("traceparent is passed on, and its trace is logged", async (t) => {
    const { mock, proxy } = await startGuarded(t, { clients: undefined });
    const trace = "4bf92f3577b34da6a3ce929d0e0e4736";
    const headers = { traceparent: `00-${trace}-00f067aa0ba902b7-01`, tracestate: "a=b" };
    const reply = await ask(proxy, "work", { headers });
    assert.equal(mock.requests[0].headers.traceparent, headers.traceparent);
    assert.equal(mock.requests[0].headers.tracestate, "a=b");
    assert.equal((await proxy.logOf(reply.headers)).trace_id, trace);
  });
});

describe("a key that the provider echoes", () => {
  test("is struck out of a quoted URL too", async (t) => {
    const api_key = "ECHOED/0123456789+abcdef=";
    const mock = await startModels({ m: refuse(400, `Bad ?key=${encodeURIComponent(api_key)}`) }, { t });
    const proxy = await startBackstop({ providers: { p: { ...mock.provider, api_key } } }, { t });
    assert.match((await ask(proxy, "p/m")).text, /Bad \?key=\[redacted\]/);

    const passing = await startBackstop(
      { providers: { p: { ...mock.provider, api_key: "passthrough" } } },
      { t },
    );
    const body = { model: "p/m", messages: [{ role: "user", content: "Hello" }] };
    const reply = await passing.post("/v1/chat/completions", body, {
      headers: { authorization: `Bearer ${api_key}` },
    });
    assert.match(await reply.text(), /Bad \?key=\[redacted\]/);
  });

  const keyOf = (request) => request.headers.authorization.slice("Bearer ".length);
  const echo = (request) => ({
    error: { message: `Bad key ${keyOf(request)}.`, code: keyOf(request), param: keyOf(request) },
  });
  const models = {
    ...Object.fromEntries(
      [200, 400, 401, 404, 429, 500].map((status) => [
        `status-${status}`,
        (request, response) => sendJson(response, echo(request), status),
      ]),
    ),
    escaped: (request, response) =>
      sendJson(response, JSON.stringify(echo(request)).replaceAll("/", "\\/"), 400),
    html: (request, response) => response.writeHead(502).end(`<p>${keyOf(request)}</p>`),
    // A message that is shortened must not end in the first part of a key.
    ...Object.fromEntries(
      [180, 280, 380, 480, 980, 1980].map((length) => [
        `long-${length}`,
        (request, response) => refuse(400, `${"x".repeat(length)} ${keyOf(request)}`)(request, response),
      ]),
    ),
    header(request, response) {
      answer("fine")(request, response.setHeader("x-request-id", keyOf(request)));
    },
    "first-event": (request, response) => sendStream(response, [echo(request)]),
    async "later-event"(request, response) {
      await beginStream(response, [chatChunk({ role: "assistant", content: "Some text" })]);
      response.end(sse(echo(request)));
    },
    undefined: (request, response) => sendJson(response, echo(request), 401),
  };

  for (const whose of ["the config's", "the caller's"]) {
    test(`is in no reply, log, figure or capture, when it is ${whose}`, async (t) => {
      const key = "sk-ECHOED/0123456789abcdefghijklmnopqrstuvwxyz";
      const mock = await startModels(models, { t });
      const config = {
        providers: { p: { ...mock.provider, api_key: whose === "the config's" ? key : "passthrough" } },
        defaults: { attempts: 1, breaker: "off", queue: "off" },
        capture: "failed.jsonl",
      };
      const proxy = await startBackstop(config, { t });
      const headers = bearer(key);
      const seen = {};
      for (const model of Object.keys(models)) {
        for (const [form, fields] of Object.entries({
          plain: {},
          stream: { stream: true },
          json: levelFormat,
        })) {
          const reply = await ask(proxy, `p/${model}`, { headers, ...fields });
          seen[`${model}, ${form}`] = reply.text + JSON.stringify([...reply.headers]);
        }
      }
      assert.match(seen["status-401, plain"], /Bad key \[redacted\]/);
      seen.files = await (await fetch(`${proxy.url}/v1/files`, { headers })).text();
      seen.stats = JSON.stringify(await statsOf(proxy));
      seen.metrics = await (await fetch(`${proxy.url}/metrics`)).text();
      proxy.signal("SIGTERM");
      await proxy.exited;
      seen.log = proxy.lines.join("\n") + proxy.stderr;
      seen.capture = readFileSync(join(proxy.directory, "failed.jsonl"), "utf8");
      assert.match(seen.capture, /Bad key/);
      assert.deepEqual(
        Object.keys(seen).filter((place) => seen[place].includes("ECHOED")),
        [],
      );
    });
  }
});
