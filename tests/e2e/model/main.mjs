// The benchmark on a real model, which scripts/bench-model starts. docs/real-model.md has the method.
import { z } from "zod";
import { startBackstop } from "../support/index.mjs";
import { complete, dataLines, Journal, parallel, post } from "./calls.mjs";
import { perturbations } from "./perturbations.mjs";
import { structuredRequest, textRequest } from "./prompts.mjs";
import { startRelay } from "./relay.mjs";
import { llamaHome, startLlama } from "./server.mjs";

const upTo = (count) => [...Array(count).keys()];
const sum = (list, field) => list.reduce((total, entry) => total + entry[field], 0);
const share = (list, test) => `${list.filter(test).length} of ${list.length}`;

const prompts = upTo(200);
const limited = (number) => ({ ...structuredRequest(number), max_tokens: 256 });

function isValid({ text }, number) {
  const schema = z.fromJSONSchema(structuredRequest(number).response_format.json_schema.schema);
  try {
    return schema.safeParse(JSON.parse(text)).success;
  } catch {
    return false;
  }
}

const journal = new Journal(`${llamaHome}/journal.jsonl`);
// Batches of under 32 tokens stay with llama.cpp's own kernels, which are faster than BLAS on 8-bit weights.
const model = await startLlama(
  "smol.gguf",
  `--parallel ${parallel} --ctx-size ${parallel * 1024} --ubatch-size 24 --cache-ram 0`,
);
const relay = await startRelay(model.url);
const proxy = await startBackstop({
  providers: { local: { type: "openai", base_url: `${relay.url}/v1` } },
  // One thread serves all the calls at once, so silence is no sign of a hang.
  routes: {
    smol: {
      chain: ["local/smol"],
      hedge_after: "off",
      timeouts: { first_token: "30m", idle: "30m", attempt: "1h", total: "3h" },
    },
  },
});

const askDirectly = () =>
  journal.results("direct", prompts, (number) => complete(model.url, limited(number)));

async function askThroughBackstop(number) {
  const { text, id } = await complete(proxy.url, { ...limited(number), seed: number });
  const { attempts } = await proxy.logOf(new Headers({ "x-backstop-request-id": id }));
  const calls = relay.calls(number);
  return { text, attempts, calls: calls.length, input: sum(calls, "input"), output: sum(calls, "output") };
}

async function answers() {
  const direct = (await askDirectly()).map((result) => ({ ...result, calls: 1 }));
  // Both sides start from the same answer, so that they differ only by what Backstop does about it.
  for (const number of prompts) relay.recorded.set(number, direct[number]);
  const proxied = await journal.results("proxied", prompts, askThroughBackstop);
  const row = (results) => ({
    valid: share(results, isValid),
    calls: sum(results, "calls"),
    "input tokens": sum(results, "input"),
    "output tokens": sum(results, "output"),
  });
  console.table({ directly: row(direct), "through Backstop": row(proxied) });

  const byCure = {};
  for (const { attempts } of proxied) {
    for (const [place, { cure = "none", kind = "valid" }] of attempts.entries()) {
      const ends = (byCure[`attempt ${place + 1}, cure: ${cure}`] ??= {});
      ends[kind] = (ends[kind] ?? 0) + 1;
    }
  }
  console.table(byCure);
}

async function comparePerturbations() {
  const direct = await askDirectly();
  const looped = prompts.filter((number) => direct[number].finish === "length").slice(0, 48);
  const table = {};
  for (const [name, perturb] of Object.entries(perturbations)) {
    const results = await journal.results(name, looped, (number) => {
      const request = structuredRequest(number);
      const messages = perturb(request.messages, number, direct[number].text);
      return complete(model.url, { ...request, messages, max_tokens: 160 });
    });
    table[name] = { valid: share(results, (result, at) => isValid(result, looped[at])) };
  }
  console.table(table);
}

async function streamWithACut(number) {
  const seed = prompts.length + number;
  relay.cuts.set(seed, 10 + ((number * 7) % 50));
  const body = { model: "smol", ...textRequest(number), temperature: 0, seed, max_tokens: 96, stream: true };
  let text = "";
  let whole = false;
  for await (const data of dataLines(await post(proxy.url, body))) {
    const choice = data === "[DONE]" ? undefined : JSON.parse(data).choices?.[0];
    text += choice?.delta.content ?? "";
    whole ||= Boolean(choice?.finish_reason);
  }
  return { text, whole, written: relay.calls(seed).map((call) => call.text) };
}

async function seams() {
  const results = await journal.results("seam", upTo(24), streamWithACut);
  const cut = results.filter(({ written, whole }) => written.length > 1 || !whole);
  console.table({
    "cut streams": {
      resumed: share(cut, ({ whole }) => whole),
      "at the first try": share(cut, ({ whole, written }) => whole && written.length === 2),
    },
  });
}

const parts = { answers, perturbations: comparePerturbations, seams };
try {
  for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(parts)) {
    if (!Object.hasOwn(parts, name)) throw new Error(`"${name}" is none of ${Object.keys(parts).join(", ")}`);
    await parts[name]();
  }
} finally {
  await Promise.all([proxy.stop(), model.stop()]);
  await relay.stop();
}
