// Events that meet in an awkward order. tests/policy drives the request machine through many more.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { describe, it } from "node:test";
import { beginStream, chatChunk, sleep, sse, startBackstop } from "./support/index.mjs";
import { answer, ask, hang, inTurn, many, refuse, startModels } from "./support/operations.mjs";
import { textOf } from "./support/unattended.mjs";

async function start(t, models, route) {
  const mock = await startModels(models, { t });
  const routes = { work: { chain: ["p/first", "p/second"], backoff: "1ms", ...route } };
  const defaults = { timeouts: route?.timeouts ?? {} };
  return {
    mock,
    proxy: await startBackstop({ threads: 1, providers: { p: mock.provider }, defaults, routes }, { t }),
  };
}

const words = (content) => sse(chatChunk({ role: "assistant", content }));
const ending = sse(chatChunk({}, "stop")) + sse("[DONE]");

describe("when events meet", { concurrency: 3 }, () => {
  it("a large answer that ends as its hedge begins is never mixed with it", async (t) => {
    const large = words(Array.from({ length: 120_000 }, (_, i) => `a${i}`).join(" "));
    let waiting;
    const first = async (request, response) => {
      await beginStream(response);
      waiting = response;
      response.write(large.slice(0, -5));
    };
    const second = async (request, response) => {
      await beginStream(response);
      await sleep(30);
      waiting.end(large.slice(-5) + ending);
      response.write(words("HEDGE"));
      await sleep(30);
      response.end(ending);
    };
    const { proxy } = await start(t, { first, second }, { attempts: 1, hedge_after: "100ms" });
    for (let round = 0; round < 4; round++) {
      const { text } = await ask(proxy, "work", { stream: true });
      assert.notEqual(text.includes("a119999"), text.includes("HEDGE"));
    }
  });

  it("the headers name the target whose words the caller gets", async (t) => {
    const second = async (request, response) => {
      await beginStream(response);
      response.end(words("Hello") + sse({ error: { message: "It broke.", type: "server_error" } }));
    };
    const { proxy } = await start(
      t,
      { first: hang, second },
      { attempts: 1, timeouts: { attempt: "700ms" } },
    );
    const { headers, text } = await ask(proxy, "work", { stream: true });
    assert.equal(headers.get("x-backstop-target"), "p/second");
    assert.match(text, /Hello.*It broke/s);
  });

  it("words that come as a stalled stream breaks are not said again by the call that resumes it", async (t) => {
    const [opening, middle, rest] = [
      "This opening has more than enough words",
      " and a middle",
      " and an end.",
    ];
    let stalled;
    const { mock, proxy } = await start(t, {}, { chain: ["p/first"] });
    await many(25, 5, () => ask(proxy, "work", { stream: true }));
    mock.models.first = inTurn(
      async (request, response) => {
        stalled = response;
        await beginStream(response, [chatChunk({ role: "assistant", content: opening })]);
      },
      async (...call) => {
        const event = words(middle);
        stalled.socket.write(`${event.length.toString(16)}\r\n${event}\r\nnot a chunk\r\n`);
        await once(stalled, "close");
        return answer(opening + middle + rest)(...call);
      },
      answer(opening + middle + rest),
    );
    assert.equal(textOf(await ask(proxy, "work", { stream: true })), opening + middle + rest);
  });

  it("a fallback's smaller context does not hide why the first target failed", async (t) => {
    const second = refuse(400, "This model's maximum context length is 8192 tokens.");
    const { proxy } = await start(t, { first: refuse(503), second });
    assert.equal((await ask(proxy, "work")).status, 502);
  });

  it("a caller who reads a download slowly is not the provider's silence", async (t) => {
    const size = 24 << 20;
    const { mock, proxy } = await start(t, {}, { timeouts: { attempt: "1500ms" } });
    mock.handler = (request, response) => response.end(Buffer.alloc(size));
    const [response] = await once(http.get(`${proxy.url}/v1/files/one/content`), "response");
    await sleep(2000);
    let received = 0;
    for await (const bytes of response) received += bytes.length;
    assert.equal(received, size);
  });

  it("an error says what became of each target", async (t) => {
    const { proxy } = await start(t, { first: refuse(503), second: refuse(400, "No such setting.") });
    const { status, text } = await ask(proxy, "work");
    assert.equal(status, 502);
    assert.match(
      JSON.parse(text).error.message,
      /^unavailable at p\/first after 3 attempts: .* p\/second failed too: bad_request after 1 attempt\.$/,
    );
  });

  it("one route's timeouts do not close a target to another route", async (t) => {
    const mock = await startModels({ first: hang }, { t });
    const chain = ["p/first", "p/second"];
    const routes = { hasty: { chain, attempts: 1, timeouts: { attempt: "50ms" } }, work: chain };
    const config = {
      providers: { p: mock.provider },
      defaults: { breaker: { failures: 2, cooldown: "1h" } },
      routes,
    };
    const proxy = await startBackstop(config, { t });
    for (let i = 0; i < 3; i++) await ask(proxy, "hasty");
    assert.ok(mock.callsTo("first").length <= 2);
    delete mock.models.first;
    assert.equal((await ask(proxy, "work")).content, "first");
  });

  it("x-backstop-route picks the route, and * is still the model that was asked for", async (t) => {
    const { proxy } = await start(t, {}, { chain: ["p/*"] });
    const routed = (route) => ask(proxy, "real-name", { headers: { "x-backstop-route": route } });
    assert.equal((await routed("work")).content, "real-name");
    const { status, text } = await routed("wrok");
    assert.equal(status, 404);
    assert.match(text, /x-backstop-route.*wrok.*work/);
  });
});
