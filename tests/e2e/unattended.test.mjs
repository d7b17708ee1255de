// Hangs, quotas and blips are ridden out with nothing tuned. scripts/bench-hedge measures how fast.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { startBackstop, waitFor } from "./support/index.mjs";
import { answer, ask, hang, inTurn, many, refuse, startModels, statsOf } from "./support/operations.mjs";
import { seeded } from "./support/seeded.mjs";
import { batch, hangingModel, limitedModel, sentence, timed, withDefaults } from "./support/unattended.mjs";

const good = answer(sentence);
const onlyTarget = async (proxy) => (await statsOf(proxy)).targets["p/only"];

describe("under the defaults", { concurrency: 4 }, () => {
  for (const stream of [false, true]) {
    it(`calls that hang${stream ? " or stall" : ""} are hedged, and no others`, async () => {
      const model = hangingModel(0.08);
      const { failed, calls } = await withDefaults(model, (proxy) =>
        batch(proxy, 150, 50, () => ({ stream })),
      );
      assert.equal(failed, 0);
      assert.ok(
        model.hangs > 3 && calls <= (150 + model.hangs) * 1.03,
        `${calls} calls, ${model.hangs} hangs`,
      );
    });
  }

  it("what was learned survives a reload, and never ends a slow call", () =>
    withDefaults(good, async (proxy, mock) => {
      await batch(proxy, 25, 5);
      proxy.signal("SIGHUP");
      await proxy.waitForLog(({ event }) => event === "reloaded");
      let slowCall;
      mock.models.only = inTurn(
        (...call) => (slowCall = call),
        () => good(...slowCall),
      );
      assert.ok((await timed(proxy)).ok);
      assert.equal(mock.requests.length, 27);
    }));

  for (const options of [{ retryAfter: true }, {}, { byTokens: true }]) {
    it(`a batch is paced to its quota, with ${JSON.stringify(options)}`, async () => {
      const fields = () => ({ user: "x".repeat(options.byTokens ? 900 : 0) });
      const { failed, calls } = await withDefaults(
        limitedModel(() => 40, options),
        async (proxy) => {
          const running = batch(proxy, 200, 100, fields);
          await waitFor(async () => /^backstop_\w*queue\w*{.*} [1-9]/m.test(await metricsOf(proxy)));
          return running;
        },
      );
      assert.equal(failed, 0);
      assert.ok(calls <= 320, `${calls} calls`);
    });
  }

  it("a request that cannot make its deadline gets its 429 without a call", () =>
    withDefaults(refuse(429, "Slow down.", { "retry-after": "30" }), async (proxy, mock) => {
      const impatient = () => ask(proxy, "work", { headers: { "x-backstop-timeout": "10s" } });
      const replies = await many(40, 8, impatient);
      assert.ok(replies.every(({ status, headers }) => status === 429 && headers.get("retry-after") > 20));
      assert.ok(mock.requests.length < 30, `${mock.requests.length} calls`);
    }));

  it("every caller gets an answer after one reset of all connections", () =>
    withDefaults(hang, async (proxy, mock) => {
      const sockets = [];
      mock.models.only = (request, response) => sockets.push(response.socket);
      const running = batch(proxy, 200, 200);
      await waitFor(() => sockets.length === 200);
      mock.models.only = good;
      for (const socket of sockets) socket.resetAndDestroy();
      assert.equal((await running).failed, 0);
    }));

  it("a provider that is overloaded a third of the time loses no more than three attempts would", async () => {
    const random = seeded("overload");
    const model = (...call) => (random.chance(1 / 3) ? refuse(503) : good)(...call);
    const { failed } = await withDefaults(model, (proxy) => batch(proxy, 600, 100));
    // Three attempts lose 22 on average, give or take 5.
    assert.ok(failed <= 45, `${failed} failed`);
  });

  it("a provider that refuses connections is retried within the budget", () =>
    withDefaults(good, async (proxy, mock) => {
      mock.server.close();
      const { replies, failed } = await batch(proxy, 600, 50);
      const calls = replies.reduce((sum, { attempts }) => sum + attempts, 0);
      assert.equal(failed, 600);
      assert.ok(calls > 600 && calls <= 750, `${calls} calls`);
      const unretried = replies.filter(({ attempts }) => attempts === 1);
      assert.ok(unretried.every(({ status, headers }) => status === 502 && !headers.has("x-should-retry")));
    }));

  it("a client's repeats of a failed request cost one call each, and can succeed", () =>
    withDefaults(refuse(500), async (proxy, mock) => {
      const again = () => ask(proxy, "work", { messages: [{ role: "user", content: "The same" }] });
      const replies = await many(4, 1, again);
      assert.deepEqual(
        replies.map(({ attempts, headers }) => [attempts, headers.get("x-should-retry")]),
        [[3, "false"], ...Array(3).fill([1, null])],
      );
      mock.models.only = inTurn(good, refuse(500), good);
      assert.deepEqual(
        (await many(2, 1, again)).map(({ outcome }) => outcome),
        ["first_try", "retried"],
      );
    }));

  it("requests that are the same as a failed one keep their retries, but for its one repeat", () =>
    withDefaults(refuse(500), async (proxy) => {
      const same = () => ask(proxy, "work", { messages: [{ role: "user", content: "The same" }] });
      await same();
      const replies = await many(4, 4, same);
      assert.ok(replies.some(({ attempts }) => attempts === 3));
    }));

  it("a batch on one route does not hold up another route", () =>
    withDefaults(
      limitedModel(() => 20),
      async (proxy, mock) => {
        const leaver = new AbortController();
        const busy = Promise.allSettled(
          Array.from({ length: 300 }, () => ask(proxy, "work", { signal: leaver.signal })),
        );
        await waitFor(async () => (await onlyTarget(proxy))?.queued > 150);
        assert.equal((await ask(proxy, "chat")).status, 200);
        assert.ok((await onlyTarget(proxy)).queued > 50, `${mock.requests.length} calls`);
        leaver.abort();
        await busy;
      },
      { routes: { work: ["p/only"], chat: ["p/only"] } },
    ));

  it("a caller whose own key is rate limited does not hold up one with another key", async (t) => {
    const only = (request, response) =>
      request.headers.authorization === "Bearer spent-key"
        ? refuse(429, "Slow down.", { "retry-after": "30" })(request, response)
        : good(request, response);
    const { provider } = await startModels({ only }, { t });
    const providers = { p: { type: "openai", base_url: provider.base_url, api_key: "passthrough" } };
    const proxy = await startBackstop({ providers, routes: { work: ["p/only"] } }, { t });
    const askWith = (key) =>
      ask(proxy, "work", { headers: { authorization: `Bearer ${key}`, "x-backstop-timeout": "10s" } });
    assert.ok((await many(20, 4, () => askWith("spent-key"))).every(({ status }) => status === 429));
    assert.equal((await askWith("other-key")).status, 200);
  });

  it("a stream that dies midway counts toward the circuit", () =>
    withDefaults(
      (request, response) => {
        response.writeHead(200, { "content-type": "text/event-stream" });
        response.write('data: {"choices":[{"delta":{"content":"Hello"}}]}\n\n', () => response.destroy());
      },
      async (proxy) => {
        await many(5, 1, () => ask(proxy, "work", { stream: true }));
        assert.equal((await onlyTarget(proxy)).circuit, "open");
      },
      { defaults: { resume: false } },
    ));
});

const metricsOf = async (proxy) => (await fetch(`${proxy.url}/metrics`)).text();

describe("a provider's stated limits", () => {
  it("hold calls to their number at once, and a caller who leaves gives up its place", () =>
    withDefaults(inTurn(good, hang), async (proxy, mock) => {
      await timed(proxy);
      const provider = { ...mock.provider, limits: { concurrent: 2 } };
      proxy.writeConfig({ providers: { p: provider }, routes: { work: ["p/only"] } });
      proxy.signal("SIGHUP");
      await proxy.waitForLog(({ event }) => event === "reloaded");
      const leaver = new AbortController();
      const left = Promise.allSettled([1, 2, 3].map(() => ask(proxy, "work", { signal: leaver.signal })));
      await waitFor(async () => /^backstop_\w*queue\w*{.*} 1/m.test(await metricsOf(proxy)));
      await waitFor(() => mock.requests.length === 3);
      leaver.abort();
      await left;
      await waitFor(() => proxy.log.filter(({ status }) => status === 499).length === 3);
      await waitFor(() => mock.requests.slice(1).every(({ closed }) => closed));
      let [open, most] = [0, 0];
      mock.models.only = (...call) => {
        most = Math.max(most, ++open);
        setTimeout(() => (open--, good(...call)), 20);
      };
      assert.equal((await batch(proxy, 20, 10)).failed, 0);
      assert.equal(most, 2);
    }));
});
