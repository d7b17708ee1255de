// /ui in a real browser: $CHROMIUM, or the chromium on PATH.
import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { chromium } from "playwright-core";
import { spawnBackstop, startBackstop } from "./support/index.mjs";
import {
  answer,
  ask,
  findProgram,
  inTurn,
  levelFormat,
  many,
  refuse,
  startModels,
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
    page.on("console", (message) => message.text().includes("401") || trouble.push(message.text()));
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
    await shows("#tiles .card", /Rescued3/);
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
