// Run by scripts/bench-hedge: hangs, quotas and an outage, with nothing in the config but one target.
import { refuse } from "../support/operations.mjs";
import { seeded } from "../support/seeded.mjs";
import { batch, hangingModel, limitedModel, timed, withDefaults } from "../support/unattended.mjs";

const rounded = (number) => Number(number.toFixed(2));

async function hangs(stream) {
  const requests = 2000;
  const model = hangingModel(0.08);
  const { failed, p50, p99, calls, honest } = await withDefaults(model, async (proxy) => ({
    ...(await batch(proxy, requests, 50, () => ({ stream }))),
    honest: await timed(proxy, { stream, user: "honest" }),
  }));
  return {
    failed,
    "p50 ms": p50,
    "p99 ms": p99,
    "calls over requests plus hangs": Number((calls / (requests + 1 + model.hangs)).toFixed(3)),
    "honest 7 s answer": honest.ok ? "arrives" : "is lost",
  };
}

async function quota({ later = 40, ...options }) {
  const perSecond = (second) => (second < 5 ? 40 : later);
  const model = limitedModel(perSecond, options);
  const random = seeded("sizes");
  const fields = () => (options.byTokens ? { user: "x".repeat(random.below(1800)) } : {});
  const { failed, calls, seconds, quiet } = await withDefaults(model, async (proxy) => {
    const busy = batch(proxy, 600, 100, fields);
    await new Promise((done) => setTimeout(done, 3000));
    const quiet = await batch(proxy, 5, 1, () => ({ headers: { authorization: "Bearer a-quiet-caller" } }));
    return { ...(await busy), quiet };
  });
  const ideal = 5 + (model.used - 200) / later;
  return { failed, calls, "times the ideal": rounded(seconds / ideal), "quiet client's p50 ms": quiet.p50 };
}

async function outage() {
  const requests = 3000;
  const { calls, p50, p99 } = await withDefaults(refuse(503), (proxy) => batch(proxy, requests, 50));
  return { "calls a request": rounded(calls / requests), "p50 ms": p50, "p99 ms": p99 };
}

// The runs of a table mostly wait, so they run side by side.
async function show(title, runs) {
  const rows = await Promise.all(Object.values(runs));
  console.log(title);
  console.table(Object.fromEntries(Object.keys(runs).map((name, index) => [name, rows[index]])));
}

await show("2,000 requests from 50 callers; 8% of calls hang or stall", {
  whole: hangs(false),
  streamed: hangs(true),
});
await show("600 requests from 100 callers, against 40 a second", {
  "with Retry-After": quota({ retryAfter: true }),
  "without it": quota({}),
  "by tokens": quota({ byTokens: true }),
  "halved after 5 s": quota({ later: 20 }),
  "doubled after 5 s": quota({ later: 80 }),
});
await show("3,000 requests from 50 callers; every call gets a 503", { outage: outage() });
