// /ui in a real browser: $CHROMIUM, or the chromium on PATH.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { chromium } from "playwright-core";
import { spawnBackstop, startBackstop, waitFor } from "./support/index.mjs";
import {
  answer,
  ask,
  findProgram,
  hang,
  inTurn,
  levelFormat,
  many,
  refuse,
  startModels,
  statsOf,
} from "./support/operations.mjs";

const executablePath = process.env.CHROMIUM ?? findProgram("chromium");

describe("/ui", { skip: !executablePath && "no chromium" }, () => {
  let browser;
  before(async () => {
    browser = await chromium.launch({
      executablePath,
      args: ["--disable-gpu", "--disable-quic"],
      timeout: 120_000,
    });
  });
  after(() => browser?.close());

  /** `trouble` collects script errors, breaches of the page's policy, dialogs and calls to other servers. */
  async function open(t, url, options) {
    const page = await browser.newPage(options);
    t.after(() => page.close());
    const trouble = [];
    page.on("pageerror", (error) => trouble.push(error.message));
    page.on("dialog", (dialog) => trouble.push(dialog.message()));
    page.on("console", (message) => /40[14]/.test(message.text()) || trouble.push(message.text()));
    page.on("request", (request) => request.url().startsWith(url) || trouble.push(request.url()));
    await page.goto(`${url}/ui`);
    const shows = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
    return { page, trouble, shows };
  }

  test("shows requests as they come, with attempts, health and the hint", async (t) => {
    const [bad, good] = [answer('{"level":"medium"}'), answer('{"level":"low"}')];
    const mock = await startModels({ down: refuse(503), up: inTurn(bad, good, bad, good, bad, good) }, { t });
    const routes = {
      work: { chain: ["p/down", "p/up"], breaker: { failures: 1, cooldown: "1h" } },
      idle: ["p/m"],
    };
    const proxy = await startBackstop({ providers: { p: mock.provider }, routes }, { t });
    const { page, trouble, shows } = await open(t, proxy.url);
    await shows("#recent", "No requests yet");

    await many(3, 1, () => ask(proxy, "work", levelFormat));
    await shows(".hint", /\$\.level.*probably disagree/);
    await shows("#targets tr", /p\/down.*circuit open/);
    await shows("#cures", /repair3 of 3/);
    await shows("#tiles .card", /Rescued100%3 of 3/);
    await shows("#traffic rect.fallback");
    const oldest = page.locator("#recent details").last();
    const pieces = await oldest.locator(".lane span").allTextContents();
    assert.deepEqual(
      pieces.map((text) => /(\w+) ·/.exec(text)[1]),
      ["unavailable", "schema_violation", "ok"],
    );

    await oldest.locator("summary").click();
    await page.mouse.move(0, 0);
    await ask(proxy, "idle");
    await shows("#recent summary", "idle");
    await shows("#recent details[open] li", "HTTP 503");
    await page.selectOption("#scope", "idle");
    assert.deepEqual(
      [await page.locator("#recent details").count(), await page.locator(".hint").count()],
      [1, 0],
    );
    assert.deepEqual(trouble, []);

    await proxy.stop();
    await shows("#connection", "not reachable");
    await shows("#stale", /Not live \(not reachable\).* from \d\d:/);
  });

  test("says who got nothing, and shows no broken target as healthy", async (t) => {
    const mock = await startModels(
      { m: inTurn(answer("Hi"), hang), locked: refuse(401), down: refuse(503) },
      { t },
    );
    const routes = { down: { chain: ["p/down"], attempts: 1, breaker: { failures: 1, cooldown: "1ms" } } };
    const proxy = await startBackstop({ providers: { p: mock.provider, q: mock.provider }, routes }, { t });
    await ask(proxy, "p/m");
    const callers = new AbortController();
    const hung = many(20, 20, () => ask(proxy, "p/m", { signal: callers.signal }).catch(() => {}));
    await waitFor(() => mock.callsTo("m").length >= 21);
    callers.abort();
    await hung;
    const { page, trouble, shows } = await open(t, proxy.url);
    await shows("#tiles .card", "Got nothing20 of 21");
    assert.deepEqual((await page.locator("#tiles b").allTextContents()).slice(1, 5), [
      "4.8%",
      "0%",
      "0%",
      "95.2%",
    ]);
    await shows("#failures", "cancelled");
    await shows("#targets tr", /p\/mfailing: no answer/);

    await ask(proxy, "q/locked");
    await ask(proxy, "down");
    await shows("#targets tr", /q\/lockedfailing: auth/);
    await shows("#targets tr", /p\/downcircuit open/);
    assert.equal(await page.locator("#targets .pill.ok").count(), 0);
    assert.deepEqual(trouble, []);
  });

  test("finds a request by its id after a flood of others, and keeps it in place", async (t) => {
    const fenced = answer('```json\n{"level":"low"}\n```');
    const mock = await startModels({ fenced }, { t });
    const proxy = await startBackstop({ providers: { p: mock.provider } }, { t });
    const id = (await ask(proxy, "p/fenced", levelFormat)).headers.get("x-backstop-request-id");
    await many(120, 8, () => ask(proxy, "p/fenced", levelFormat));
    const { page, trouble, shows } = await open(t, proxy.url);
    await shows("#kept", /121 requests can be found.*Failures go back \d/);
    await page.fill("#search", "no-such-id");
    await shows("#found", "No request");
    await page.fill("#search", ` x-backstop-request-id: ${id} `);
    await shows("#found details[open]", id);
    await ask(proxy, "p/later");
    await shows("#recent summary", "p/later");
    assert.ok(await page.locator("#found details[open]", { hasText: id }).isVisible());
    assert.deepEqual(trouble, []);
  });

  test("puts the worst route and field first, and shows cost for each route and client", async (t) => {
    const mock = await startModels({ m: answer('{"level":"medium"}') }, { t });
    const config = {
      providers: { p: mock.provider },
      routes: { a: ["p/m"], b: ["p/m"], c: ["p/m"], free: ["p/other"] },
      defaults: { attempts: 1 },
      clients: { support: { key: "the-client-test-key" } },
      prices: { "p/m": { input: 0, output: 100_000 } },
    };
    const proxy = await startBackstop(config, { t });
    const headers = { authorization: "Bearer the-client-test-key" };
    for (const route of ["a", "b", "b", "b", "c", "c", "free"])
      await ask(proxy, route, { ...levelFormat, headers });
    const { page, trouble, shows } = await open(t, proxy.url);
    await page.fill("#key", "the-client-test-key");
    await page.press("#key", "Enter");
    await shows("#paths .name");
    assert.deepEqual(await page.locator("#paths .name").allTextContents(), [
      "b $.level",
      "c $.level",
      "a $.level",
    ]);
    // The mock reports no usage, so each answer counts as 5 tokens.
    await shows("#routes tr", /^b.*≈ .*\$1\.50\$1\.50$/);
    await shows("#routes tr", /^free.*unknown$/);
    await shows("#clients tr", /^support.*≥ \$3\.00/);
    assert.deepEqual(trouble, []);
  });

  test("holds the list still for a keyboard and for a finger, and says so", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop({ providers: { p: mock.provider } }, { t });
    for (const model of ["p/first", "p/second"]) await ask(proxy, model);
    const keyboard = await open(t, proxy.url);
    await keyboard.shows("#recent summary", "p/second");
    await keyboard.page.focus("#troubled");
    await keyboard.page.keyboard.press("Tab");
    const finger = await open(t, proxy.url, {
      hasTouch: true,
      isMobile: true,
      viewport: { width: 390, height: 800 },
    });
    const row = finger.page.locator("#recent summary", { hasText: "p/second" });
    await row.scrollIntoViewIfNeeded();
    const { x, y } = await row.boundingBox();

    for (const model of ["p/first", "p/first"]) await ask(proxy, model);
    await finger.shows("#held", "show 2 newer");
    await finger.page.touchscreen.tap(x + 5, y + 5);
    await finger.shows("#recent details[open]", "p/second");
    await finger.page.tap("#held");
    assert.equal(await finger.page.locator("#recent details").count(), 4);
    await keyboard.shows("#held", "show 2 newer");
    await keyboard.page.keyboard.press("Enter");
    await keyboard.shows("#recent details[open] summary:focus", "p/second");
    assert.deepEqual([...keyboard.trouble, ...finger.trouble], []);
  });

  test("draws a split batch as a tree, what is left of a budget, and a learned pace", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop({ providers: { p: mock.provider } }, { t });
    await ask(proxy, "p/m");
    const stats = await statsOf(proxy);
    const halves = [
      { first_item: 0, items: 1, attempts: [2] },
      { first_item: 1, items: 1, attempts: [3], at_fault: true },
    ];
    stats.recent[0] = {
      ...stats.recent[0],
      id: "batch",
      parts: [{ first_item: 0, items: 2, attempts: [1], parts: halves }],
    };
    stats.allowances = [{ name: "budget_usd", limit: 500, remaining: 21.5, resets_in_seconds: 7200 }];
    Object.assign(stats.targets["p/m"], { requests_per_minute: 2400, queued: 12 });
    const { page, trouble, shows } = await open(t, proxy.url);
    await page.route("**/stats", (route) => route.fulfill({ json: stats }));
    await page.click("[data-id=batch] summary");
    await shows(".parts .parts li", "item 1at fault");
    await shows("#allowances tr", /all traffic.*\$21\.50 of \$500\.002 h/);
    await shows("#learned tr", /p\/m.*2,400 requests12/);
    assert.deepEqual(trouble, []);
  });

  test("keeps what callers wrote as text, and inside the page's width", async (t) => {
    const mock = await startModels({ empty: answer("{}") }, { t });
    const proxy = await startBackstop({ providers: { p: mock.provider } }, { t });
    const names = [
      '<img src=x onerror="alert(1)">',
      "</script><script>alert(2)</script>",
      '"><b id=made>',
      "__proto__",
      "w".repeat(190),
    ];
    for (const name of names) {
      const schema = { type: "object", properties: { [name]: { type: "string" } }, required: [name] };
      await ask(proxy, name);
      await ask(proxy, `p/${name}`);
      await ask(proxy, "p/empty", {
        response_format: { type: "json_schema", json_schema: { name: "n", schema } },
      });
    }
    const { page, trouble, shows } = await open(t, proxy.url);
    for (const name of names) {
      await shows("#recent summary .name", name);
      await shows("#targets .name", `p/${name}`);
    }
    await shows("#paths .name", "<img src=x");
    assert.equal(await page.locator("main img, main script, #made").count(), 0);
    for (const width of [1280, 390]) {
      await page.setViewportSize({ width, height: 800 });
      assert.equal(await page.evaluate("document.documentElement.scrollWidth"), width);
      const cut = await page.$$eval(
        ".name",
        (all) => all.filter((one) => one.scrollWidth > one.clientWidth + 1).length,
      );
      assert.equal(cut, 0, "a name is cut");
    }
    assert.deepEqual(trouble, []);
  });

  test("asks for a client key, and sends it in a header", async (t) => {
    const mock = await startModels({}, { t });
    const proxy = await startBackstop(
      { providers: { p: mock.provider }, clients: ["the-client-test-key"] },
      { t },
    );
    const { page, trouble, shows } = await open(t, proxy.url);
    const enter = async (key) => {
      await page.fill("#key", key);
      await page.press("#key", "Enter");
    };
    await enter("a-wrong-key");
    await shows("#login-error", "refused");
    assert.equal(await page.isVisible("main"), false);
    await enter("the-client-test-key");
    await shows("#connection", "live");
    await page.reload();
    await shows("#connection", "live");
    assert.doesNotMatch(page.url() + (await page.content()), /client-test-key/);
    assert.equal((await statsOf(proxy, { authorization: "Bearer the-client-test-key" })).total.requests, 0);
    assert.deepEqual(trouble, []);
  });

  test("is filled by the demo, in light and in dark", async (t) => {
    const demo = spawnBackstop(["demo", "--listen", "127.0.0.1:0"], { t });
    const [, url] = await demo.until(
      () => /(http:\S+)\/ui/.exec(demo.lines.join("\n")),
      "the page's address",
    );
    const { page, trouble, shows } = await open(t, url, { colorScheme: "light" });
    for (const outcome of ["first try", "healed", "retried", "repaired", "fallback"])
      await shows("#recent .pill", outcome);
    const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");
    const light = await background();
    await page.emulateMedia({ colorScheme: "dark" });
    assert.notEqual(await background(), light);

    await page.setViewportSize({ width: 390, height: 800 });
    const covered = await page.$$eval("#recent summary", (rows) =>
      rows.filter((row) => {
        const timeline = row.querySelector(".timeline").getBoundingClientRect();
        return timeline.right > row.lastElementChild.getBoundingClientRect().left;
      }),
    );
    assert.equal(covered.length, 0, "a timeline covers its duration");
    assert.deepEqual(trouble, []);
  });
});
