// Real providers' recorded usage, priced by Backstop and by pydantic's genai-prices.
// Optional: scripts/test-cost-and-traces installs the package, and names its Python in GENAI_PRICES_PYTHON.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { eventStreamPayloads, eventsOf } from "./sdks/read-reply.mjs";
import { needsSharedData, sharedLines, startBackstop, startMock } from "./support/index.mjs";
import { ask } from "./support/operations.mjs";
import { scratchFolder } from "./support/scratch.mjs";

const python = process.env.GENAI_PRICES_PYTHON;
const script = fileURLToPath(new URL("support/genai_prices_oracle.py", import.meta.url));
const oracle = (command, input) =>
  JSON.parse(execFileSync(python, [script, command], { input: JSON.stringify(input), maxBuffer: 1e8 }));

// `hosts` maps the data's names of providers to the package's.
const same = (...names) => Object.fromEntries(names.map((name) => [name, name]));
const dialects = {
  "openai-chat": {
    provider: { type: "openai", api: "chat" },
    flavor: "chat",
    hosts: same(
      "openai",
      "openrouter",
      "deepseek",
      "mistral",
      "groq",
      "azure",
      "cerebras",
      "perplexity",
      "zai",
    ),
  },
  "openai-responses": {
    provider: { type: "openai", api: "responses" },
    flavor: "responses",
    hosts: { ...same("openai", "azure"), xai: "x-ai" },
  },
  anthropic: { provider: { type: "anthropic" }, hosts: same("anthropic") },
  gemini: { provider: { type: "gemini" }, hosts: { "google-ai": "google", vertex: "google" } },
  bedrock: { provider: { type: "bedrock", region: "us-east-1" }, hosts: { bedrock: "aws" } },
};

const bytesOf = ({ body, body_form }) => Buffer.from(body, body_form === "base64" ? "base64" : "utf8");
const isStream = (exchange) => exchange.content_type.includes("stream");
const present = (object) =>
  Object.fromEntries(Object.entries(object ?? {}).filter(([, value]) => value !== null));

/** The model and the last word on usage, as a whole reply would have them. */
function summaryOf(exchange) {
  let pieces = eventsOf(exchange.body);
  if (!isStream(exchange)) pieces = [JSON.parse(exchange.body)].flat();
  if (exchange.body_form === "base64") pieces = [...eventStreamPayloads(bytesOf(exchange))];
  const reply = { usage: {} };
  for (const piece of pieces.map((one) => (one.type && (one.response ?? one.message)) || one)) {
    Object.assign(reply.usage, present(piece.usage ?? piece.x_groq?.usage));
    reply.usageMetadata = piece.usageMetadata ?? reply.usageMetadata;
    reply.model = piece.model || piece.modelVersion || reply.model;
  }
  reply.model ??= decodeURIComponent(/models?\/([^/]+?)(\/|:\w+(\?|$))/.exec(exchange.path)?.[1] ?? "");
  return reply;
}

describe(
  "genai-prices",
  { skip: needsSharedData.skip || (!python && "GENAI_PRICES_PYTHON is not set") },
  () => {
    for (const [dialect, { provider, flavor = "default", hosts }] of Object.entries(dialects)) {
      test(`agrees on ${dialect}`, async (t) => {
        const calls = sharedLines(`recorded/${dialect}.jsonl`)
          .filter(
            (exchange) =>
              exchange.status === 200 && hosts[exchange.provider] && !exchange.source.includes("-failure-"),
          )
          .map((exchange) => ({
            exchange,
            provider: hosts[exchange.provider],
            flavor,
            reply: summaryOf(exchange),
          }))
          .map((call) => ({ ...call, model: call.reply.model }));
        const expected = oracle("costs", calls);

        let playing;
        const mock = await startMock(
          (request, response) =>
            response.writeHead(200, { "content-type": playing.content_type }).end(bytesOf(playing)),
          { t },
        );
        const providers = Object.fromEntries(
          Object.values(hosts).map((name) => [
            name,
            { ...provider, base_url: mock.url, api_key: "test-key" },
          ]),
        );
        const prices_file = scratchFolder(t).write("prices.json", oracle("prices"));
        const proxy = await startBackstop(
          { providers, prices_file, defaults: { attempts: 1, breaker: { failures: 0 } } },
          { t },
        );

        const [differences, tally] = [[], { compared: 0, estimated: 0, withOtherUnits: 0 }];
        for (const [index, { exchange, provider: host, model }] of calls.entries()) {
          if (!expected[index]) continue;
          playing = exchange;
          const reply = await ask(proxy, `${host}/${model}`, { stream: isStream(exchange) });
          const [attempt] = (await proxy.logOf(reply.headers)).attempts;
          // The package takes what was not reported for zero.
          tally[attempt.estimated ? "estimated" : "compared"]++;
          if (attempt.estimated) continue;
          if (expected[index].all !== expected[index].tokens) tally.withOtherUnits++;
          if (!(Math.abs(attempt.cost_usd - expected[index].tokens) <= 1e-9))
            differences.push(
              `${exchange.id} ${host}/${model}: ${attempt.cost_usd}, not ${expected[index].tokens}`,
            );
        }
        t.diagnostic(`${calls.length} replies: ${JSON.stringify(tally)}`);
        assert.deepEqual(differences, []);
        assert.ok(tally.compared >= 30 && tally.estimated < tally.compared / 10);
      });
    }
  },
);
