// Tokens and dollars, and what each key may see of them.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  beginStream,
  chatChunk,
  chatCompletion,
  runBackstop,
  sendJson,
  sendStream,
  sse,
  startBackstop,
  startMock,
  waitFor,
} from "./support/index.mjs";
import {
  ask,
  hang,
  inTurn,
  levelFormat,
  refuse,
  startModels,
  statsOf,
  statusOf,
} from "./support/operations.mjs";
import { scratchFolder } from "./support/scratch.mjs";

const usage = {
  prompt_tokens: 1000,
  prompt_tokens_details: { cached_tokens: 600 },
  completion_tokens: 50,
  completion_tokens_details: { reasoning_tokens: 20 },
};
const say = (text) => (request, response) => sendJson(response, { ...chatCompletion(text), usage });
const prices = { "p/priced*": { input: 2, cached_input: 0.5, output: 8 } }; // 0.0015 dollars for `usage`
const metricsOf = async (proxy, headers) => (await fetch(`${proxy.url}/metrics`, { headers })).text();
const bearer = (name) => ({ authorization: `Bearer the-key-of-${name}` });

describe("cost", () => {
  test("every attempt is priced, in the header, the log, /stats and /metrics", async (t) => {
    const mock = await startModels(
      { priced: inTurn(refuse(503), say('{"level":"medium"}'), say('{"level":"low"}')) },
      { t },
    );
    const routes = { work: { chain: ["p/priced"], backoff: "1ms" } };
    const clients = { team: { key: "the-key-of-team" } };
    const proxy = await startBackstop({ providers: { p: mock.provider }, routes, prices, clients }, { t });
    const headers = bearer("team");
    const reply = await ask(proxy, "work", { ...levelFormat, headers });
    assert.equal(reply.headers.get("x-backstop-cost"), "0.003");
    const line = await proxy.logOf(reply.headers);
    assert.deepEqual(
      [line.cost_usd, line.attempts.map((attempt) => attempt.cost_usd)],
      [0.003, [0, 0.0015, 0.0015]],
    );
    assert.deepEqual(
      [line.attempts[2].cached_tokens, line.attempts[2].reasoning_tokens, line.attempts[2].estimated],
      [600, 20, undefined],
    );

    const stats = await statsOf(proxy, headers);
    for (const figures of [stats.total, stats.routes.work, stats.targets["p/priced"], stats.clients.team])
      assert.deepEqual(figures.cost_usd, { total: 0.003, delivered: 0.0015, discarded: 0.0015 });
    const labels = 'route="work",target="p/priced",client="team",fate="discarded"';
    const metrics = await metricsOf(proxy, headers);
    assert.ok(metrics.includes(`backstop_cost_usd_total{${labels}} 0.0015\n`));
    assert.ok(metrics.includes(`backstop_tokens_total{${labels},direction="input"} 1000\n`));
  });

  test("a failure says what it cost, and an unknown price is never a zero", async (t) => {
    const mock = await startModels({ priced: say("{}"), other: say('{"level":"low"}') }, { t });
    const config = {
      providers: { p: mock.provider },
      routes: { both: ["p/priced", "p/other"] },
      defaults: { attempts: 1 },
      prices,
    };
    const proxy = await startBackstop(config, { t });
    const failed = await ask(proxy, "p/priced", levelFormat);
    assert.deepEqual([failed.status, failed.headers.get("x-backstop-cost")], [422, "0.0015"]);
    for (const model of ["p/other", "both"]) {
      const reply = await ask(proxy, model, levelFormat);
      assert.deepEqual(
        [reply.headers.get("x-backstop-cost"), (await proxy.logOf(reply.headers)).cost_usd],
        [null, undefined],
      );
    }
    const { targets, total } = await statsOf(proxy);
    assert.deepEqual([targets["p/other"].cost_usd.total, total.unpriced_attempts], [null, 2]);
    assert.doesNotMatch(await metricsOf(proxy), /cost_usd_total{.*p\/other/);
  });

  test("a live stream is priced from its usage, though too late for the header", async (t) => {
    const events = [
      chatChunk({ content: "Hi" }),
      chatChunk({}, "stop"),
      { ...chatChunk({}), choices: [], usage },
      "[DONE]",
    ];
    let finish;
    const priced = async (request, response) => {
      await beginStream(response, events.slice(0, 1));
      finish = () =>
        response.end(
          events
            .slice(1)
            .map((event) => sse(event))
            .join(""),
        );
    };
    const mock = await startModels({ priced }, { t });
    const proxy = await startBackstop({ providers: { p: mock.provider }, prices }, { t });
    const reply = await proxy.post("/v1/chat/completions", {
      model: "p/priced",
      stream: true,
      messages: [{ role: "user", content: "Hi" }],
    });
    assert.equal(reply.headers.get("x-backstop-cost"), null);
    (await waitFor(() => finish))();
    await reply.text();
    assert.equal((await proxy.logOf(reply.headers)).cost_usd, 0.0015);
  });

  test("a call that a hedge overtook is in the header, and is what hedging cost", async (t) => {
    const mock = await startModels({ priced: inTurn(hang, say("Hi")) }, { t });
    const config = { providers: { p: mock.provider }, prices, defaults: { hedge_after: "300ms" } };
    const proxy = await startBackstop(config, { t });
    const reply = await ask(proxy, "p/priced");
    const { cost_usd: cost, attempts } = await proxy.logOf(reply.headers);
    assert.ok(attempts[0].cancelled && attempts[0].cost_usd > 0 && cost > 0.0015);
    assert.equal(Number(reply.headers.get("x-backstop-cost")), cost);
    const { hedges, health } = (await statsOf(proxy)).targets["p/priced"];
    assert.deepEqual(
      [hedges.started, hedges.won, hedges.cost_usd, health],
      [1, 1, attempts[0].cost_usd, "ok"],
    );
  });

  test("embeddings are priced, and counting tokens is free", async (t) => {
    const embedded = {
      object: "list",
      data: [{ object: "embedding", index: 0, embedding: [0.5] }],
      usage: { prompt_tokens: 8, total_tokens: 8 },
    };
    const mock = await startMock(
      (request, response) =>
        sendJson(response, request.url.includes("count") ? { input_tokens: 900 } : embedded),
      { t },
    );
    const providers = {
      p: { type: "openai", base_url: mock.url, api_key: "test-key" },
      a: { type: "anthropic", base_url: mock.url, api_key: "test-key" },
    };
    const proxy = await startBackstop({ providers, prices: { "*": { input: 2, output: 8 } } }, { t });
    const reply = await proxy.post("/v1/embeddings", { model: "p/e", input: "Some words" });
    assert.equal((await proxy.logOf(reply.headers)).cost_usd, 0.000016);
    const counted = await proxy.post("/v1/messages/count_tokens", {
      model: "a/m",
      messages: [{ role: "user", content: "Hi" }],
    });
    assert.deepEqual([counted.status, (await proxy.logOf(counted.headers)).cost_usd], [200, 0]);
  });

  test("`prices_file` prices a model by the name that its provider answers with, and `prices` wins", async (t) => {
    const folder = scratchFolder(t);
    const model = (id) => ({ id, match: { equals: id }, prices: { input_mtok: 1, output_mtok: 10 } });
    const file = folder.write("prices.json", [{ id: "openai", models: [model("mock"), model("priced")] }]);
    const mock = await startModels({ priced: say("Hi"), deployment: say("Hi") }, { t });
    const config = {
      providers: { p: mock.provider },
      prices_file: file,
      prices: { "p/priced": { input: 1, output: 0 } },
    };
    const proxy = await startBackstop(config, { t });
    assert.equal((await ask(proxy, "p/deployment")).headers.get("x-backstop-cost"), "0.0015");
    assert.equal((await ask(proxy, "p/priced")).headers.get("x-backstop-cost"), "0.001");
    const broken = await runBackstop(["check"], {
      config: { ...config, prices_file: folder.write("other.json", { "gpt-4": {} }) },
    });
    assert.match(broken.stderr, /other\.json.*not in the genai-prices format/);
  });
});

describe("a call that is cut off", () => {
  const prompt = `${"word ".repeat(19)}end\n`.repeat(40); // about 1,000 tokens, with escapes as a real one has
  const text = "Forty bytes of text come to ten tokens. ";
  const named = (events) => events.map((event) => sse(event, event.type)).join("");
  const gemini = (usageMetadata) =>
    sse({ candidates: [{ content: { role: "model", parts: [{ text }] } }], usageMetadata });
  // What each provider has said of usage by the middle of a stream. Without `input`, it is estimated.
  const streams = {
    "OpenAI chat reports nothing": { type: "openai", body: sse(chatChunk({ content: text })), output: 10 },
    "Responses reports nothing": {
      type: "openai",
      more: { api: "responses" },
      body: named([
        { type: "response.created", response: { id: "r", status: "in_progress", output: [], usage: null } },
        {
          type: "response.output_item.added",
          output_index: 0,
          item: { type: "message", id: "m", role: "assistant", content: [] },
        },
        { type: "response.output_text.delta", output_index: 0, content_index: 0, item_id: "m", delta: text },
      ]),
      output: 10,
    },
    "Anthropic reports the input, and a first output token": {
      type: "anthropic",
      body: named([
        {
          type: "message_start",
          message: {
            id: "m",
            role: "assistant",
            content: [],
            usage: { input_tokens: 7, cache_read_input_tokens: 900, output_tokens: 1 },
          },
        },
        { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
        { type: "content_block_delta", index: 0, delta: { type: "text_delta", text } },
      ]),
      input: 907,
      output: 10,
    },
    "Gemini reports running totals": {
      type: "gemini",
      body: gemini({ promptTokenCount: 801, candidatesTokenCount: 12, thoughtsTokenCount: 30 }),
      input: 801,
      output: 42,
      exact: true,
    },
    "Gemini reports only the input": {
      type: "gemini",
      body: gemini({ promptTokenCount: 801 }),
      input: 801,
      output: 10,
    },
    "Vertex reports only the kind of traffic": {
      type: "gemini",
      body: gemini({ trafficType: "ON_DEMAND" }),
      output: 10,
    },
  };
  for (const [name, { type, more, body, input, output, exact }] of Object.entries(streams)) {
    test(name, async (t) => {
      const mock = await startMock(
        (request, response) => response.writeHead(200, { "content-type": "text/event-stream" }).end(body),
        { t },
      );
      const providers = { p: { type, base_url: mock.url, api_key: "test-key", ...more } };
      const proxy = await startBackstop(
        { providers, prices, defaults: { attempts: 1, hold: "always" } },
        { t },
      );
      const reply = await ask(proxy, "p/priced", {
        stream: true,
        messages: [{ role: "user", content: prompt }],
      });
      const [attempt] = (await proxy.logOf(reply.headers)).attempts;
      assert.ok(attempt.kind && attempt.cost_usd > 0);
      assert.ok(
        input ? attempt.input_tokens === input : Math.abs(attempt.input_tokens - 1000) < 60,
        `${attempt.input_tokens} in`,
      );
      assert.equal(attempt.output_tokens, output);
      if (!exact) assert.equal(attempt.estimated, true);
    });
  }

  test("a loop and a hang are charged by estimate, an image not by its bytes, and a refused call not at all", async (t) => {
    const looping = (request, response) =>
      sendStream(response, Array(400).fill(chatChunk({ content: " ".repeat(50) })));
    const mock = await startModels({ looping, hang, down: refuse(503) }, { t });
    const proxy = await startBackstop({ providers: { p: mock.provider }, defaults: { attempts: 1 } }, { t });
    const attemptOf = async (reply) => (await proxy.logOf(reply.headers)).attempts[0];
    const loop = await attemptOf(await ask(proxy, "p/looping", levelFormat));
    assert.ok(loop.estimated && loop.output_tokens > 0, JSON.stringify(loop));
    assert.equal((await attemptOf(await ask(proxy, "p/down"))).input_tokens, 0);

    const image = {
      type: "image_url",
      image_url: { url: `data:image/png;base64,${"iVBO".repeat(100_000)}` },
    };
    const messages = [{ role: "user", content: [{ type: "text", text: prompt }, image] }];
    const caller = new AbortController();
    const asked = ask(proxy, "p/hang", { messages, signal: caller.signal }).catch(() => {});
    await waitFor(() => mock.callsTo("hang").length === 1);
    caller.abort();
    await asked;
    const [abandoned] = (await proxy.waitForLog(({ outcome }) => outcome === "abandoned")).attempts;
    assert.ok(
      abandoned.estimated && abandoned.input_tokens > 1000 && abandoned.input_tokens < 3000,
      JSON.stringify(abandoned),
    );
  });
});

describe("a limited key", () => {
  const limits = {
    routes: { routes: ["shared"] },
    limits: { limits: { requests_per_minute: 1000 } },
    budget: { budget: { tokens: 1_000_000, per: "day" } },
  };
  for (const [name, limit] of Object.entries(limits)) {
    test(`with ${name}, learns nothing of another client`, async (t) => {
      const mock = await startModels({ SECRET: say("{}") }, { t });
      const config = {
        providers: { p: mock.provider },
        routes: { shared: ["p/m"] },
        clients: {
          own: { key: "the-key-of-own", ...limit },
          SECRET: { key: "the-key-of-other", limits: { concurrent: 9 } },
          admin: { key: "the-key-of-admin" },
        },
        store: `${scratchFolder(t).path}/spent`,
      };
      const proxy = await startBackstop(config, { t });
      const trace = "0af7651916cd43dd8448eb211c80319c";
      const headers = {
        ...bearer("other"),
        "x-request-id": "SECRET order/7",
        traceparent: `00-${trace}-b7ad6b7169203331-01`,
      };
      await ask(proxy, "shared", { headers: bearer("other") });
      const theirs = await proxy.logOf((await ask(proxy, "p/SECRET", { ...levelFormat, headers })).headers);
      const mine = await proxy.logOf((await ask(proxy, "shared", { headers: bearer("own") })).headers);

      const stats = await statsOf(proxy, bearer("own"));
      assert.deepEqual([stats.total.requests, stats.targets["p/m"].attempts, stats.recent], [1, 1, [mine]]);
      assert.doesNotMatch(
        JSON.stringify(stats) + (await metricsOf(proxy, bearer("own"))),
        /SECRET|in_flight|circuit/,
      );
      assert.deepEqual(Object.keys((await statsOf(proxy, bearer("admin"))).clients), ["SECRET", "own"]);
      for (const id of [theirs.id, trace, "SECRET order/7"]) {
        const url = `${proxy.url}/stats/requests/${encodeURIComponent(id)}`;
        assert.deepEqual(await (await fetch(url, { headers: bearer("admin") })).json(), theirs);
        assert.deepEqual([await statusOf(url, { headers: bearer("own") }), await statusOf(url)], [404, 401]);
      }
      // The provider's account holds every client's files.
      assert.equal(await statusOf(`${proxy.url}/v1/files`, { headers: bearer("own") }), 403);
    });
  }
});
