// Run by scripts/bench-hedge. The provider answers in 50 to 150 ms, or with a chance of 5% never.
import { createHash } from "node:crypto";
import { sleep, startBackstop } from "../support/index.mjs";
import { answer, ask, many, startModels } from "../support/operations.mjs";

const [requests, callers, hangRate] = [4000, 50, 0.05];
const timeouts = { attempt: "2s" };

// Drawn from the request's number and the call's, so that both runs meet the same hangs.
const draw = (...seed) => createHash("sha256").update(seed.join()).digest().readUInt32BE() / 2 ** 32;

async function measure(hedge_after) {
  const callsOf = new Map();
  const model = async (request, response) => {
    const { user } = request.body;
    callsOf.set(user, (callsOf.get(user) ?? 0) + 1);
    if (draw("hang", user, callsOf.get(user)) < hangRate) return;
    await sleep(50 + 100 * draw("latency", user, callsOf.get(user)));
    answer("An answer.")(request, response);
  };
  const mock = await startModels({ first: model, second: model });
  const routes = { work: { chain: ["p/first", "p/second"], timeouts, hedge_after } };
  const proxy = await startBackstop({ providers: { p: mock.provider }, routes });
  const results = await many(requests, callers, async (number) => {
    const began = performance.now();
    const { status } = await ask(proxy, "work", { user: String(number) });
    return { status, ms: performance.now() - began };
  });
  await proxy.stop();
  await mock.stop();

  const sorted = results.map(({ ms }) => ms).sort((a, b) => a - b);
  const quantile = (share) => Math.round(sorted[Math.ceil(share * requests) - 1]);
  return {
    "p50 ms": quantile(0.5),
    "p99 ms": quantile(0.99),
    "p99.9 ms": quantile(0.999),
    "calls a request": Number((mock.requests.length / requests).toFixed(3)),
    failed: results.filter(({ status }) => status !== 200).length,
  };
}

console.log(`${requests} requests from ${callers} callers, with timeouts.attempt: ${timeouts.attempt}`);
console.table({ "hedge_after: off": await measure("off"), "hedge_after: 250ms": await measure("250ms") });
