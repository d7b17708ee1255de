// How long one request's work holds up a stream on the same event loop.
import { sleep } from "../support/wait.mjs";
import { answerIn, chat, objectOf, prose } from "./inputs.mjs";
import { load, post, table } from "./measure.mjs";
import { options } from "./options.mjs";
import { startBackstop, startProvider, startSimulator } from "./processes.mjs";
import { workAtAnySize } from "./shapes.mjs";
import { path, streamOf } from "./workloads.mjs";

const paceMs = 5;

function batchOf(items) {
  const content = Array.from({ length: items }, (_, id) => `<item id="${id}">${prose(20)}</item>`).join("\n");
  const schema = objectOf({ results: { type: "array", items: { type: "boolean" } } });
  return {
    more: { messages: [{ role: "user", content }], response_format: answerIn(schema) },
    text: '{"results":[]}',
  };
}

const neighbouring = [
  ["nothing"],
  ["50 MB images", "chat", () => workAtAnySize["5 MB image"](10)],
  ["50 MB images, translated", "gemini", () => workAtAnySize["5 MB image"](10)],
  ["50 MB images, signed for Bedrock", "bedrock", () => workAtAnySize["5 MB image"](10)],
  ["10 MB chats, translated", "gemini", () => workAtAnySize["100 KB chat"](100)],
  ["5,000 tools, translated", "gemini", () => workAtAnySize["50 tools"](100)],
  [
    "4 MB structured replies, translated",
    "gemini",
    () => workAtAnySize["200 KB structured reply, whole"](20),
  ],
  ["20,000 tool calls in a reply", "chat", () => workAtAnySize["2,000 tool calls in a reply"](10)],
  ["new schemas of 5,000 fields, translated", "gemini", () => workAtAnySize["new schema of 10 fields"](500)],
  ["batches of 200,000 items, on a route with `split`", "batch", () => batchOf(200_000)],
];

function configFor(provider, simulator, defaults) {
  const { providers, routes } = provider.config;
  const signed = { api_key: undefined, access_key_id: "benchmark-id", secret_access_key: "benchmark-key" };
  return {
    defaults,
    providers: {
      ...providers,
      bedrock: { ...providers.bedrock, ...signed },
      paced: { type: "openai", base_url: `${simulator.url}/v1`, api_key: "benchmark-key" },
    },
    routes: {
      ...routes,
      "canned-*": ["paced/*"],
      batch: { ...routes.chat, split: { items: { tag: "item" }, into: "$.results" } },
    },
  };
}

async function longestGap(backstop) {
  const events = (await post(backstop, { path, bodies: [streamOf(600, paceMs)] })).body.getReader();
  let longest = 0;
  for (let last; !(await events.read()).done; last = performance.now()) {
    if (last) longest = Math.max(longest, performance.now() - last);
  }
  return longest;
}

export async function neighbours() {
  const row = table(`Beside a stream paced at ${paceMs} ms`, "Longest gap, ms");
  // The stream has a provider to itself, which the large requests would hold up too.
  const simulator = await startSimulator();
  for (const [name, model, make] of neighbouring.filter(([name]) => name.includes(options.only))) {
    const { more, defaults, text = prose(720), calls } = make?.() ?? {};
    const provider = await startProvider({ text, calls });
    const backstop = await startBackstop(configFor(provider, simulator, defaults));
    const work = { path, bodies: [{ ...chat(model ?? "chat", 1024), ...more }], connections: 1 };
    await (await post(backstop, work)).arrayBuffer(); // the provider writes its reply on first need
    // Started first, since making its script would stall the reader here.
    const large = make && load(backstop, work, 5);
    await sleep(1000);
    const gap = await longestGap(backstop);
    if (large && (await large).requests === 0) throw new Error(`none of the ${name} was answered`);
    row(name, gap.toFixed(1));
    for (const server of [backstop, provider]) await server.stop();
  }
  await simulator.stop();
}
