import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { runBackstop, spawnBackstop, startMock } from "./support/index.mjs";

describe("the demo", () => {
  it("cures each fault, fills the page, and shows a call that recovers every time", async (t) => {
    const demo = spawnBackstop(["demo", "--listen", "127.0.0.1:0"], { t });
    await demo.until(() => demo.lines.at(-1)?.startsWith("Still serving"), "the end of the tour");
    const output = demo.lines.join("\n");
    for (const row of [
      /answers well +- +first_try +1 .* the ticket, from gemini/,
      /drops the connection +unreachable +retried +2 .* the ticket/,
      /hangs on this prompt +a long silence +retried +2 .* the ticket, from gemini/,
      /stalls in mid-answer +a long silence +retried +2 .* the ticket/,
      /repeats itself for ever +loop +retried +2 .* the ticket/,
      /loops on a whole batch +loop x3 +split +6 .* all 4 results, from gemini/,
      /over quota, and alone +rate_limited x2 +retried +3 .* the ticket/,
      /wraps JSON in prose +- +healed +1 .* the ticket/,
      /invents a priority +schema_violation +repaired +2 .* the ticket/,
      /filters its own answer +filtered +fallback +2 .* the ticket, from openai/,
      /blocks the prompt +refusal +failed +1 .* a refusal/,
      /both loop +loop x6 +failed +6 .* HTTP 422/,
    ]) {
      assert.match(output, row);
    }

    const [, url, body] = output.match(/^curl -i (\S+) .* -d '([^']+)'/m);
    for (let run = 0; run < 3; run++) {
      const reply = await fetch(url, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body,
      });
      assert.equal(reply.headers.get("x-backstop-failures"), "loop");
      assert.equal(JSON.parse((await reply.json()).choices[0].message.content).category, "billing");
    }
    const { hints } = await (await fetch(new URL("/stats", url))).json();
    assert.match(hints[0].message, /priority.*disagree/);
  });

  it("says so when its port is taken", async (t) => {
    const holder = await startMock(() => {}, { t });
    const { code, stderr } = await runBackstop(["demo", "--listen", `127.0.0.1:${holder.port}`]);
    assert.equal(code, 1);
    assert.match(stderr, /in use/);
  });

  it("can be stopped in the middle of the tour", async () => {
    const demo = spawnBackstop(["demo", "--listen", "127.0.0.1:0"]);
    await demo.until(() => demo.lines.some((line) => line.includes("answers 503")), "the third row");
    await demo.stop();
  });
});
