// Rate limits and budgets in one process, with no store or with a file.
import assert from "node:assert/strict";
import { readFileSync, symlinkSync, lstatSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import OpenAI from "openai";
import {
  budgetOf,
  call,
  crowd,
  isRefusal,
  keyOf,
  read,
  remaining,
  startMeteredProvider,
  successesIn,
  tokensPerAnswer,
} from "./support/budgets.mjs";
import { beginStream, chatChunk, runBackstop, startBackstop, waitFor } from "./support/index.mjs";
import { scratchFolder } from "./support/scratch.mjs";

const configFor = (mock, team, more) => ({
  providers: { p: mock.config },
  defaults: { backoff: "1ms" },
  clients: { team: { key: keyOf("team"), ...team }, admin: keyOf("admin") },
  ...more,
});
const storeIn = (t) => join(scratchFolder(t).path, "spending.json");

describe("rate limits", () => {
  test("a key past its rate is refused in its dialect, reaches no provider and holds up nobody", async (t) => {
    const mock = await startMeteredProvider(t);
    const proxy = await startBackstop(configFor(mock, { limits: { requests_per_minute: 2 } }), { t });
    assert.equal((await call(proxy)).headers.get("x-backstop-remaining-requests"), "1");
    assert.equal((await call(proxy)).headers.get("x-backstop-remaining-requests"), "0");
    const { status, headers, error } = await call(proxy);
    assert.deepEqual([status, error.code, headers.get("x-should-retry")], [429, "client_rate_limited", null]);
    assert.ok(headers.get("retry-after") > 30 && headers.get("retry-after") <= 60);

    const body = { model: "p/m", max_tokens: 9, messages: [{ role: "user", content: "Hi" }] };
    const anthropic = await proxy.post("/v1/messages", body, { headers: { "x-api-key": keyOf("team") } });
    assert.equal((await anthropic.json()).error.type, "rate_limit_error");
    assert.equal(mock.requests.length, 2);
    assert.equal((await call(proxy, { client: "admin" })).status, 200);
  });

  test("a caller who hangs up gives its place back", async (t) => {
    const mock = await startMeteredProvider(t);
    const proxy = await startBackstop(configFor(mock, { limits: { concurrent: 1 } }), { t });
    const leaving = new AbortController();
    const first = call(proxy, { model: "hang", signal: leaving.signal });
    await waitFor(() => mock.requests.length === 1);
    assert.equal((await call(proxy)).error.code, "client_rate_limited");
    leaving.abort();
    await assert.rejects(first);
    await waitFor(async () => (await remaining(proxy, "concurrent")) === 1);
    assert.equal((await call(proxy)).status, 200);
  });

  test("the tokens of failed attempts count", async (t) => {
    const mock = await startMeteredProvider(t);
    const proxy = await startBackstop(configFor(mock, { limits: { tokens_per_minute: 1000 } }), { t });
    await call(proxy, { model: "empty", messages: [{ role: "user", content: 'a "line"\n'.repeat(300) }] });
    assert.ok(mock.requests.length > 1);
    assert.equal(await remaining(proxy, "tokens_per_minute"), 1000 - mock.requests.length * tokensPerAnswer);
  });
});

describe("budgets", () => {
  test("200 callers who each allow a long answer use a small budget up, and no more", async (t) => {
    const mock = await startMeteredProvider(t, 20);
    const config = configFor(mock, { budget: budgetOf({ tokens: 10_000 }) }, { store: storeIn(t) });
    const proxy = await startBackstop(config, { t });
    const replies = await crowd([proxy], 200, () => true, { max_tokens: 32_000 });
    assert.equal(successesIn(replies), 100);
    assert.ok(replies.filter(isRefusal).every(({ error }) => error.code === "budget_exceeded"));
  });

  test("a spent budget says when it resets, and the SDK does not retry", async (t) => {
    const mock = await startMeteredProvider(t);
    const more = { store: storeIn(t), prices: { "p/m*": { input: 100, output: 100 } } };
    const proxy = await startBackstop(configFor(mock, { budget: budgetOf({ usd: 0.02 }) }, more), { t });
    const unpriced = await call(proxy, { model: "other" });
    assert.equal(unpriced.status, 403);
    assert.match(unpriced.error.message, /p\/other has no price/);
    assert.equal((await call(proxy)).headers.get("x-backstop-remaining-budget-usd"), "0.02");
    assert.equal((await call(proxy)).headers.get("x-backstop-remaining-budget-usd"), "0.01");

    let sent = 0;
    const counting = (...args) => ++sent && fetch(...args);
    const sdk = new OpenAI({ baseURL: `${proxy.url}/v1`, apiKey: keyOf("team"), fetch: counting });
    await assert.rejects(
      sdk.chat.completions.create({ model: "p/m", messages: [{ role: "user", content: "Hi" }] }),
      {
        status: 429,
        code: "budget_exceeded",
        message: /budget of 0\.02 dollars is spent\. It will reset at \d{4}-\d\d-01T00:00:00Z/,
      },
    );
    assert.deepEqual([sent, mock.requests.length], [1, 2]);
    const metrics = await (await read(proxy, "/metrics")).text();
    assert.match(metrics, /^backstop_allowance_remaining\{client="team",name="budget_usd"\} 0$/m);
  });

  test("a hard budget has no room for a retry that could pass it", async (t) => {
    const mock = await startMeteredProvider(t);
    const store = { url: storeIn(t), on_outage: "refuse" };
    const proxy = await startBackstop(configFor(mock, { budget: budgetOf({ tokens: 250 }) }, { store }), {
      t,
    });
    const { error } = await call(proxy, { model: "empty", max_tokens: 100 });
    assert.deepEqual(
      error.attempts.map((attempt) => attempt.kind),
      ["empty", "empty", "skipped"],
    );
    assert.match((await call(proxy, { max_tokens: 100 })).error.message, /too little left for this request/);
    assert.equal(await remaining(proxy, "budget_tokens"), 50);
  });

  test("a stream that is left or cut is charged for what it used", async (t) => {
    const mock = await startMeteredProvider(t);
    mock.handler = (request, response) => beginStream(response, [chatChunk({ content: "A long start. " })]);
    const config = configFor(
      mock,
      { budget: budgetOf({ tokens: 1e6 }) },
      { store: storeIn(t), limits: { drain: "1ms" } },
    );
    const proxy = await startBackstop(config, { t });
    const body = { model: "p/m", stream: true, messages: [{ role: "user", content: "Hi" }] };
    const open = () => proxy.post("/v1/chat/completions", body, { headers: { "x-api-key": keyOf("team") } });
    await (await open()).body.cancel();
    const used = await waitFor(async () => 1e6 - (await remaining(proxy, "budget_tokens")));
    assert.equal(mock.requests[0].body.stream_options.include_usage, true);
    await open();
    await proxy.stop();
    assert.equal(await remaining(await startBackstop(config, { t }), "budget_tokens"), 1e6 - 2 * used);
  });

  test("a limited key is not told the figures of all traffic", async (t) => {
    const mock = await startMeteredProvider(t);
    const more = { store: storeIn(t), budget: budgetOf({ tokens: 177 }) };
    const proxy = await startBackstop(configFor(mock, { limits: { concurrent: 5 } }, more), { t });
    const header = "x-backstop-remaining-budget-tokens";
    assert.equal((await call(proxy)).headers.get(header), null);
    assert.equal((await call(proxy, { client: "admin" })).headers.get(header), "77");
    assert.match((await call(proxy)).error.message, /^The shared budget is spent/);
    assert.equal(await remaining(proxy, "concurrent"), 5);
  });
});

describe("a file as the store", () => {
  test("keeps the spending across a reload, a stop and a kill, also behind a link", async (t) => {
    const mock = await startMeteredProvider(t);
    const [store, real] = [storeIn(t), storeIn(t)];
    symlinkSync(real, store);
    const config = (tokens) => configFor(mock, { budget: budgetOf({ tokens }) }, { store });
    const first = await startBackstop(config(1000), { t });
    await call(first);
    first.writeConfig(config(2000));
    first.signal("SIGHUP");
    await waitFor(async () => (await remaining(first, "budget_tokens")) === 1900);
    await call(first);
    await first.stop();

    const second = await startBackstop(config(2000));
    await call(second);
    await waitFor(() => readFileSync(real, "utf8").includes('"tokens":300'));
    second.signal("SIGKILL");
    await assert.rejects(second.finish());
    assert.equal(await remaining(await startBackstop(config(2000), { t }), "budget_tokens"), 1700);
    assert.ok(lstatSync(store).isSymbolicLink());
  });

  test("one that is locked, damaged or out of reach is refused with the cause, and left as it is", async (t) => {
    const mock = await startMeteredProvider(t);
    const files = scratchFolder(t);
    const config = (store) => configFor(mock, { budget: budgetOf({ tokens: 1000 }) }, { store });
    const inUse = storeIn(t);
    await startBackstop(config(inUse), { t });
    const cut = '{"backstop_spending":1,"accounts":{"all":';
    for (const [store, cause] of [
      [inUse, /is locked by another process/],
      [files.write("cut", cut), /cut: it is damaged/],
      [files.write("empty", ""), /empty: it is empty/],
      [files.write("other", "{}"), /not a file of Backstop's spending/],
      [files.path, /not a regular file/],
      [join(files.path, "missing", "spending.json"), /No such file or directory/],
    ]) {
      const { code, stderr } = await runBackstop(["serve", "--listen", "127.0.0.1:0"], {
        config: config(store),
      });
      assert.notEqual(code, 0);
      assert.match(stderr, cause);
    }
    assert.equal(readFileSync(join(files.path, "cut"), "utf8"), cut);
    assert.equal((await runBackstop(["check"], { config: config(inUse) })).code, 0);
  });
});
