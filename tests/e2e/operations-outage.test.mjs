// Staying up when a provider does not: the breaker, the retry budget, keys, groups and hedging.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { beginStream, chatChunk, sleep, sse, startBackstop, waitFor } from "./support/index.mjs";
import {
  answer,
  ask,
  hang,
  inTurn,
  levelFormat,
  many,
  refuse,
  startModels,
  statsOf,
} from "./support/operations.mjs";

/** The route "work", by default p/first and then p/second. */
async function start(t, models, route, provider) {
  const mock = await startModels(models, { t });
  const config = {
    providers: { p: { ...mock.provider, ...provider } },
    routes: { work: { chain: ["p/first", "p/second"], backoff: "1ms", ...route } },
  };
  const proxy = await startBackstop(config, { t });
  return { mock, proxy, work: (options) => ask(proxy, "work", options) };
}

const circuitOf = async (proxy, target = "p/first") => (await statsOf(proxy)).targets[target].circuit;
const opensAt = (failures) => ({ breaker: { failures, cooldown: "1h" } });
const contents = (replies) => new Set(replies.map(({ content }) => content));

describe("the circuit breaker", () => {
  for (const [fault, first] of Object.entries({
    "answers 503": refuse(503),
    "drops the connection": (request, response) => response.destroy(),
  })) {
    test(`stops calling a primary that ${fault}`, async (t) => {
      const { mock, proxy, work } = await start(t, { first }, opensAt(3));
      await many(2, 1, work);
      assert.equal(await circuitOf(proxy), "closed");
      await work();
      assert.equal(await circuitOf(proxy), "open");

      const calls = mock.callsTo("first").length;
      const reply = await work();
      assert.deepEqual([reply.content, reply.outcome, reply.attempts], ["second", "fallback", 1]);
      assert.equal(mock.callsTo("first").length, calls);
      const [skipped] = (await proxy.logOf(reply.headers)).attempts;
      assert.deepEqual([skipped.target, skipped.kind], ["p/first", "skipped"]);
      assert.match(
        await (await fetch(`${proxy.url}/metrics`)).text(),
        /circuit_state{target="p\/first",state="open"} 1/,
      );
    });
  }

  test("sends one probe at a time, and closes when one succeeds", async (t) => {
    const { mock, proxy, work } = await start(
      t,
      { first: refuse(503) },
      { breaker: { failures: 1, cooldown: "2s" } },
    );
    await work();
    await waitFor(async () => (await circuitOf(proxy)) === "half_open");
    let answerProbe;
    mock.models.first = inTurn((...call) => (answerProbe = () => answer("first")(...call)), answer("first"));
    const probe = work();
    await waitFor(() => answerProbe);
    assert.deepEqual(contents(await many(3, 3, work)), new Set(["second"]));
    answerProbe();
    assert.equal((await probe).outcome, "first_try");
    assert.equal(await circuitOf(proxy), "closed");
    assert.equal((await work()).content, "first");
  });

  test("counts failures in a row, not in all", async (t) => {
    const first = (request, response) =>
      (request.body.user === "bad" ? refuse(500) : answer("first"))(request, response);
    const { work } = await start(t, { first }, opensAt(2));
    for (let round = 0; round < 4; ++round) {
      assert.equal((await work({ user: "bad" })).content, "second");
      assert.equal((await work()).content, "first");
    }
  });

  for (const [kind, first, fields] of [
    ["loop", answer(`{"level":${" ".repeat(30000)}`), levelFormat],
    ["schema_violation", answer('{"level":"medium"}'), levelFormat],
    ["invalid_json", answer('{"level":low}'), levelFormat],
    ["bad_request", refuse(400)],
    ["context_length", refuse(400, "This model's maximum context length is 8192 tokens.")],
    ["timeout", hang, { headers: { "x-backstop-attempt-timeout": "50ms" } }],
  ]) {
    test(`is not fed by one caller's ${kind}`, async (t) => {
      const { mock, work } = await start(t, { first, second: refuse(404) }, opensAt(2));
      for (const reply of await many(3, 1, () => work(fields))) {
        assert.equal(reply.headers.get("x-backstop-failures").split(",")[0], kind);
      }
      mock.models.first = answer("first");
      assert.equal((await work()).outcome, "first_try");
    });
  }

  test("counts a request's timeouts once", async (t) => {
    const chain = [{ target: "p/first", timeouts: { attempt: "150ms" } }, "p/second"];
    const { proxy, work } = await start(t, { first: hang }, { chain, ...opensAt(2) });
    assert.equal((await work()).headers.get("x-backstop-failures"), "timeout,timeout");
    assert.equal(await circuitOf(proxy), "closed");
    await work();
    assert.equal(await circuitOf(proxy), "open");
  });

  for (const chain of [["p/second"], ["p/first", "p/second"]]) {
    test(`always tries the last of ${chain.length}`, async (t) => {
      const { mock, proxy, work } = await start(
        t,
        { first: refuse(503), second: refuse(503) },
        { chain, ...opensAt(1) },
      );
      assert.equal((await work()).status, 502);
      assert.equal(await circuitOf(proxy, "p/second"), "open");
      mock.models.second = answer("back");
      assert.equal((await work()).content, "back");
      assert.equal(await circuitOf(proxy, "p/second"), "closed");
    });
  }
});

describe("the retry budget", () => {
  test("leaves a quiet proxy all its retries", async (t) => {
    const { work } = await start(t, { first: refuse(503) }, { chain: ["p/first"] });
    assert.deepEqual(
      (await many(8, 1, work)).map(({ attempts }) => attempts),
      Array(8).fill(3),
    );
  });

  for (const [width, backoff] of [
    [8, "1ms"],
    [100, "250ms"],
  ]) {
    test(`holds an outage to 1.2 calls a request, with ${width} callers and a backoff of ${backoff}`, async (t) => {
      const { mock, work } = await start(t, { first: refuse(503) }, { chain: ["p/first"], backoff });
      const began = Date.now();
      const replies = await many(600, width, work);
      assert.ok(replies.every(({ status }) => status === 502));
      const multiplication = mock.requests.length / replies.length;
      t.diagnostic(`${multiplication.toFixed(3)} calls a request`);
      // A run that outlasts the budget's window also had the 30 retries of a quiet proxy, at its start.
      const most = Date.now() - began < 9000 ? 1.2 : 1.25;
      assert.ok(multiplication > 1.05 && multiplication <= most, String(multiplication));
    });
  }
});

describe("several keys", () => {
  const api_key = ["the-first-key", "the-second-key"];
  const keysSeen = (mock) => mock.requests.map(({ headers }) => headers.authorization.split("-")[1]);
  const failingFirstKey = (failure) => (request, response) =>
    (request.headers.authorization.includes("first") ? failure : answer("first"))(request, response);

  for (const [kind, failure] of [
    ["rate_limited", refuse(429, "Slow down.", { "retry-after": "3600" })],
    ["auth", refuse(401)],
  ]) {
    test(`a key that is ${kind} rests while the other works`, async (t) => {
      const { mock, work } = await start(
        t,
        { first: failingFirstKey(failure) },
        { attempts: 1 },
        { api_key },
      );
      const replies = await many(4, 1, work);
      assert.deepEqual(contents(replies), new Set(["first"]));
      assert.equal(replies[0].headers.get("x-backstop-failures"), kind);
      assert.deepEqual(keysSeen(mock), ["first", "second", "second", "second", "second"]);
    });
  }

  test("a key comes back after its cool-down", async (t) => {
    const first = inTurn(refuse(429, "Slow down.", { "retry-after": "1" }), answer("first"));
    const { mock, work } = await start(t, { first }, {}, { api_key });
    await waitFor(async () => (await work()) && keysSeen(mock).lastIndexOf("first") > 0);
  });

  test("the next target follows when every key is limited", async (t) => {
    const { mock, work } = await start(t, { first: refuse(429) }, {}, { api_key });
    assert.equal((await work()).content, "second");
    assert.deepEqual(keysSeen(mock).slice(0, -1), ["first", "second"]);
  });
});

describe("a weighted group", () => {
  const chain = [{ group: [{ target: "p/heavy", weight: 3 }, "p/light"] }, "p/last"];

  test("shares calls by weight, and each is a first try", async (t) => {
    const { mock, work } = await start(t, {}, { chain });
    assert.ok((await many(400, 8, work)).every(({ outcome }) => outcome === "first_try"));
    // The standard deviation is 8.7, so this is missed once in a hundred million runs.
    assert.ok(Math.abs(mock.callsTo("heavy").length - 300) < 50, String(mock.callsTo("heavy").length));
    assert.equal(mock.callsTo("last").length, 0);
  });

  test("tries every member before the next step", async (t) => {
    const { mock, work } = await start(t, { heavy: refuse(404) }, { chain });
    assert.deepEqual(contents(await many(20, 4, work)), new Set(["light"]));
    mock.models.light = refuse(404);
    const reply = await work();
    assert.deepEqual([reply.content, reply.attempts], ["last", 3]);
  });
});

describe("hedge_after", () => {
  const hedged = { hedge_after: "200ms" };

  for (const stream of [false, true]) {
    test(`takes the second answer and cancels the silent call${stream ? ", in a stream" : ""}`, async (t) => {
      const { mock, proxy, work } = await start(t, { first: inTurn(hang, answer("hedged")) }, hedged);
      const reply = await work({ stream });
      assert.match(reply.text, /hedged/);
      await waitFor(() => mock.requests[0].closed);
      const { attempts } = await proxy.logOf(reply.headers);
      assert.deepEqual(
        [attempts[0].cancelled, attempts[1].cure, attempts[1].delivered],
        [true, "hedge", true],
      );
    });
  }

  test("takes the first answer if it comes after all", async (t) => {
    let answerFirst;
    const first = inTurn(
      (...call) => (answerFirst = () => answer("original")(...call)),
      () => answerFirst(),
    );
    const { mock, work } = await start(t, { first, second: hang }, hedged);
    assert.equal((await work()).content, "original");
    await waitFor(() => mock.requests[1].closed);
  });

  test("waits for the first call when the hedge's answer is bad", async (t) => {
    let answerFirst;
    const first = inTurn((...call) => (answerFirst = () => answer('{"level":"low"}')(...call)));
    const second = async (...call) => {
      await answer('{"level":"medium"}')(...call);
      await sleep(100);
      answerFirst();
    };
    const { work } = await start(t, { first, second }, { ...hedged, attempts: 1 });
    assert.equal((await work(levelFormat)).content, '{"level":"low"}');
  });

  test("leaves alone a call that has begun to answer", async (t) => {
    const first = async (request, response) => {
      await beginStream(response, [chatChunk({ role: "assistant", content: '{"level":' })]);
      await sleep(1500);
      response.end(sse(chatChunk({ content: '"low"}' }, "stop")));
    };
    const { mock, work } = await start(t, { first }, { hedge_after: "1s" });
    assert.equal((await work(levelFormat)).content, '{"level":"low"}');
    assert.equal(mock.requests.length, 1);
  });

  test("cancels both calls when the caller hangs up", async (t) => {
    const { mock, proxy, work } = await start(t, { first: hang }, hedged);
    const caller = new AbortController();
    const call = work({ signal: caller.signal });
    await waitFor(() => mock.requests.length === 2);
    caller.abort();
    await assert.rejects(call);
    await waitFor(() => mock.requests.every(({ closed }) => closed));
    assert.equal((await proxy.waitForLog((line) => line.status === 499)).outcome, "abandoned");
  });
});
