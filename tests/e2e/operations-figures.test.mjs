// The log, /stats, /metrics and the capture file, from real traffic.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { chatCompletion, sendJson, startBackstop, waitFor } from "./support/index.mjs";
import {
  ask,
  findProgram,
  inTurn,
  levelFormat,
  many,
  refuse,
  startModels,
  statsOf,
} from "./support/operations.mjs";

// Not streamed, so that every reply carries its usage: 5 tokens in and 7 out.
const say = (text) => (request, response) => sendJson(response, chatCompletion(text));
const [good, offSchema] = [say('{"level":"low"}'), say('{"level":"PRIVATE-OUTPUT"}')];
const messages = [{ role: "user", content: "PRIVATE-PROMPT" }];
const metricsOf = async (proxy) => (await fetch(`${proxy.url}/metrics`)).text();

/** One request for each outcome, and one that no route takes. */
async function serveEveryOutcome(t, rest) {
  const mock = await startModels({}, { t });
  const routes = { work: { chain: ["p/first", "p/second"], attempts: 2, backoff: "1ms" } };
  const proxy = await startBackstop({ providers: { p: mock.provider }, routes, ...rest }, { t });
  const stories = {
    first_try: [good],
    healed: [say('```json\n{"level":"low"}\n```')],
    retried: [refuse(503, "PRIVATE-PROMPT was too much"), good],
    repaired: [offSchema, good],
    fallback: [refuse(404), good],
    failed: [say('{"level":"low","PRIVATE-KEY":1}'), say("PRIVATE-OUTPUT"), offSchema],
  };
  for (const [outcome, story] of Object.entries(stories)) {
    mock.models.first = mock.models.second = inTurn(...story);
    const reply = await ask(proxy, "work", { ...levelFormat, messages });
    assert.equal(reply.outcome, outcome);
    assert.equal((await proxy.logOf(reply.headers)).outcome, outcome);
  }
  await proxy.logOf((await ask(proxy, "unknown")).headers);
  return { mock, proxy };
}

describe("the figures", () => {
  test("/stats adds up to what happened", async (t) => {
    const { mock, proxy } = await serveEveryOutcome(t);
    const stats = await statsOf(proxy);
    const { work } = stats.routes;
    const each = { first_try: 1, healed: 1, retried: 1, repaired: 1, fallback: 1, failed: 1 };
    assert.deepEqual(work.outcomes, { ...each, resumed: 0, split: 0, abandoned: 0, rejected: 0 });
    assert.deepEqual([work.attempts, work.mean_attempts], [mock.requests.length, 2]);
    assert.deepEqual(work.failures, {
      unavailable: { class: "transport", count: 1, share: 0.1429 },
      invalid_json: { class: "schema", count: 1, share: 0.1429 },
      schema_violation: { class: "schema", count: 4, share: 0.5714 },
      not_found: { class: "other", count: 1, share: 0.1429 },
    });
    assert.deepEqual(work.cures, {
      heal: { tried: 2, worked: 1 },
      retry: { tried: 1, worked: 1 },
      repair: { tried: 3, worked: 1 },
      fallback: { tried: 2, worked: 1 },
    });
    assert.deepEqual(work.tokens, {
      delivered: { input: 25, output: 35 },
      discarded: { input: 25, output: 35 },
    });
    assert.deepEqual(work.schema_paths[0], { path: "$.level", count: 3, share: 0.75 });
    assert.deepEqual(
      stats.hints.map(({ route, path }) => [route, path]),
      [["work", "$.level"]],
    );
    assert.ok(work.latency_ms.p50 > 0 && work.latency_ms.p99 <= work.latency_ms.max);
    assert.equal(stats.targets["p/second"].attempts, mock.callsTo("second").length);
    assert.deepEqual(stats.rejections, { model_not_found: 1 });
    assert.equal(stats.requests_in_flight, 0);
    assert.deepEqual(stats.recent, proxy.log.filter(({ event }) => event === "request").reverse());
    assert.equal(
      stats.series.seconds.points.reduce((sum, point) => sum + (point.healed ?? 0), 0),
      1,
    );
  });

  test("the log says why a target was skipped", async (t) => {
    const mock = await startModels({ down: refuse(503) }, { t });
    const routes = {
      work: { chain: ["p/down", "p/up"], attempts: 1, breaker: { failures: 1, cooldown: "1h" } },
    };
    const proxy = await startBackstop({ providers: { p: mock.provider }, routes }, { t });
    await ask(proxy, "work");
    const [skipped] = (await proxy.logOf((await ask(proxy, "work")).headers)).attempts;
    assert.deepEqual([skipped.kind, /circuit/.test(skipped.note)], ["skipped", true]);
  });

  test("nothing keeps a prompt or an output by default", async (t) => {
    const { proxy } = await serveEveryOutcome(t);
    await proxy.logOf(
      (await proxy.post("/v1/chat/completions", '{"model":"work","messages":PRIVATE-PROMPT}')).headers,
    );
    for (const text of [
      proxy.lines.join("\n"),
      proxy.stderr,
      await metricsOf(proxy),
      JSON.stringify(await statsOf(proxy)),
    ]) {
      assert.doesNotMatch(text, /PRIVATE/);
    }
    assert.deepEqual(readdirSync(proxy.directory), ["backstop.yaml"]);
  });

  const promtool = findProgram("promtool");
  test(
    "/metrics passes promtool, whatever models are called",
    { skip: !promtool && "no promtool" },
    async (t) => {
      const { proxy } = await serveEveryOutcome(t);
      for (const model of ['a"} 1\nforged 2', "back\\slash\\", "模型"]) await ask(proxy, `p/${model}`);
      const input = await metricsOf(proxy);
      const { status, stdout, stderr } = spawnSync(promtool, ["check", "metrics"], {
        input,
        encoding: "utf8",
      });
      assert.deepEqual([status, stdout + stderr], [0, ""]);
      assert.match(input, /^backstop_requests_total{route="work",target="p\/first",outcome="repaired"} 1$/m);
      assert.doesNotMatch(input, /^forged/m);
    },
  );

  test("/metrics stops growing, whatever models and schemas callers choose", async (t) => {
    const mock = await startModels({ wrong: say("{}") }, { t });
    const config = {
      providers: { p: mock.provider },
      routes: { "any-*": ["p/*"] },
      defaults: { attempts: 1 },
    };
    const proxy = await startBackstop(config, { t });
    const seriesAfter = async (round) => {
      await many(70, 8, async (number) => {
        const name = `${round}_${number}`;
        const schema = { type: "object", properties: { [name]: { type: "string" } }, required: [name] };
        await ask(proxy, "p/wrong", {
          response_format: { type: "json_schema", json_schema: { name, schema } },
        });
        for (const model of [`p/${name}`, `any-${name}`, name]) await ask(proxy, model);
      });
      return (await metricsOf(proxy)).split("\n").length;
    };
    assert.equal(await seriesAfter("a"), await seriesAfter("b"));
    assert.equal((await statsOf(proxy)).total.requests, 560);
  });
});

describe("the capture file", () => {
  const linesOf = (file) =>
    readFileSync(file, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line));

  test("holds the output of each failed attempt, for its owner alone", async (t) => {
    const { proxy } = await serveEveryOutcome(t, { capture: "failed.jsonl" });
    const file = join(proxy.directory, "failed.jsonl");
    await waitFor(() => linesOf(file).length === 7);
    const repaired = proxy.log.find(({ outcome }) => outcome === "repaired");
    const line = linesOf(file).find(({ id }) => id === repaired.id);
    assert.deepEqual(
      [line.attempt, line.kind, line.output],
      [1, "schema_violation", '{"level":"PRIVATE-OUTPUT"}'],
    );
    assert.equal(statSync(file).mode & 0o777, 0o600);
    assert.doesNotMatch(proxy.lines.join("\n") + JSON.stringify(await statsOf(proxy)), /PRIVATE/);
  });

  test("is turned on by a reload, keeps long output whole, and is rotated", async (t) => {
    const output = Array.from({ length: 5000 }, (_, number) => (number * number * 7919).toString(36)).join(
      " ",
    );
    const mock = await startModels({ m: say(output) }, { t });
    const config = { providers: { p: mock.provider }, defaults: { attempts: 1 } };
    const proxy = await startBackstop(config, { t });
    proxy.writeConfig({ ...config, capture: { file: "failed.jsonl", max_size: "100KB", keep: 1 } });
    proxy.signal("SIGHUP");
    await proxy.waitForLog(({ event }) => event === "reloaded");
    await many(9, 1, () => ask(proxy, "p/m", levelFormat));
    proxy.signal("SIGTERM");
    await proxy.exited;

    const files = readdirSync(proxy.directory).filter((name) => name.startsWith("failed"));
    assert.deepEqual(files.sort(), ["failed.1.jsonl", "failed.jsonl"]);
    for (const file of files.map((name) => join(proxy.directory, name))) {
      assert.equal(statSync(file).mode & 0o777, 0o600);
      assert.ok(statSync(file).size <= 100 * 1024);
      assert.ok(linesOf(file).at(-1).output === output);
    }
  });
});
