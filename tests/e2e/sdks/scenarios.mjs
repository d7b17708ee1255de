// What every SDK must be able to do against every provider. `ask` is one of the callers in callers.mjs or caller.py.
import assert from "node:assert/strict";
import { after, before, describe, it, test } from "node:test";
import { z } from "zod";
import { startBackstop } from "../support/index.mjs";
import { apiNames, configFor, startProviders } from "./providers.mjs";
import { question, system } from "./task.mjs";
import { tokens } from "./wire.mjs";

// A client that ignores Gemini's error event throws on the broken connection that follows it.
const brokenBody = /^terminated$|Error reading from the stream|Failed to process successful response/;
const says = (error, words, ignoresErrors) =>
  words.test(error.message) || (ignoresErrors && brokenBody.test(error.message));

const schema = z.object({
  category: z.enum(["billing", "bug"]),
  summary: z.string().min(8),
  tags: z.array(z.string()),
});
const ticket = { category: "bug", summary: 'It says "é" 😀', tags: [] };
const greeting = "Hello, wörld.\n";

/** For a model that it does not know, Vercel's Anthropic provider asks for an object by forcing a tool. */
const objectAnswer = (seen, object, wrap = (json) => json) =>
  seen.schema ? { text: wrap(JSON.stringify(object)) } : { calls: [{ name: "json", args: object }] };

/** Runs `check(request)` for each route, streamed and not, and says which failed. */
async function forEach(models, providers, check, modes = [false, true]) {
  for (const model of models) {
    for (const stream of modes) {
      await providers
        .expectingValidRequests(() => check({ model, stream }))
        .catch((cause) => {
          throw new Error(`${model}${stream ? ", streamed" : ""}: ${cause.message}`, { cause });
        });
    }
  }
}

/** Declares the tests inside a `describe`. `connect(url)` gives `ask`. */
export function declareScenarios(connect, options = {}) {
  const { loopSettings = () => ({}), dropsSignatures = [] } = options;
  // OpenAI's reasoning is worth returning only with the message it led to, whose id no other dialect holds.
  const keepsSignatures = (api) => !["chat", "responses", ...dropsSignatures].includes(api);
  let providers, proxy, ask;
  before(async () => {
    providers = await startProviders();
    const config = configFor(providers.url);
    proxy = await startBackstop({ ...config, defaults: { ...config.defaults, resume: false } });
    ask = connect(proxy.url);
  });
  after(() => Promise.all([ask?.close?.(), proxy?.stop(), providers?.stop()]));

  it("gets text and usage", () =>
    forEach(apiNames, providers, async (request) => {
      providers.play(() => ({ thinking: "Let me see.", text: greeting }));
      const { text, usage } = await ask(request);
      assert.equal(text, greeting);
      assert.deepEqual(usage, [tokens.input, tokens.output]);
      assert.equal(providers.seen.length, 1);
      assert.ok(providers.seen[0].text.includes(system) && providers.seen[0].text.includes(question));
    }));

  it("gets an object, after a repair and out of a fence", () =>
    forEach(apiNames, providers, async (request) => {
      const objects = [{ ...ticket, category: "other" }, ticket];
      providers.play((seen) => objectAnswer(seen, objects.shift(), (json) => "```json\n" + json + "\n```"));
      assert.deepEqual((await ask({ ...request, schema })).object, ticket);
      assert.equal(providers.seen.length, 2);
      assert.match(providers.seen[0].text, /category.*billing.*summary.*tags/);
    }));

  const pairs = Object.keys(configFor("").routes).filter((route) => route.includes("-then-"));
  it("runs a tool loop that changes provider and comes back", () =>
    forEach(pairs, providers, async (request) => {
      const [first, second] = request.model.split("-then-");
      const call = (sku) => ({ name: "stock", args: { sku } });
      providers.play(({ api, results }) => {
        if (results.length === 0) return { thinking: "A first.", text: "One moment.", calls: [call("A")] };
        if (results.length === 3) return { text: greeting };
        if (api === first) return { status: 400, message: "The prompt is too long." };
        return { thinking: "Now the rest.", calls: [call("B"), call("C")] };
      });
      const { text } = await ask({
        ...request,
        useTool: ({ sku }) => `7 of ${sku}`,
        ...loopSettings(request.model),
      });
      assert.equal(text, greeting);
      assert.deepEqual(
        providers.seen.map((seen) => seen.api),
        [first, first, second, first],
      );
      const last = providers.seen.at(-1);
      assert.match(last.results.join(), /7 of A.*7 of B.*7 of C/);
      assert.match(last.text, /One .*mome.*nt\./, "the model's own words are in the history");
      if (keepsSignatures(first)) assert.equal(last.signed, 1, "the first provider has its signature back");
    }));

  it("does not multiply the attempts on bad output", () =>
    forEach(apiNames, providers, async (request) => {
      providers.play((seen) => objectAnswer(seen, {}));
      await assert.rejects(ask({ ...request, schema }), /schema_violation/);
      assert.equal(providers.seen.length, 2);
    }));

  it("throws on a stream that is cut or ends in an error", async () => {
    for (const fault of ["cut", "error"]) {
      await forEach(
        apiNames,
        providers,
        async (request) => {
          providers.play(() => ({ text: greeting, fault }));
          await assert.rejects(ask(request), (error) =>
            says(error, /unreachable|unavailable/, connect.ignoresErrors),
          );
        },
        [true],
      );
    }
  });

  it("does not multiply the attempts on a provider that is down", async () => {
    providers.play(() => ({ status: 503 }));
    await assert.rejects(ask({ model: "chat" }), /unavailable/);
    assert.equal(providers.seen.length, 2);
  });
}

/** Holds each caller's stream until Backstop has sent keep-alives, and then lets it succeed or fail. */
export async function checkKeepAlives(t, connectors) {
  const providers = await startProviders();
  t.after(() => providers.stop());
  const proxy = await startBackstop({ ...configFor(providers.url), defaults: { keep_alive: "50ms" } }, { t });
  let release;
  const after = new Promise((done) => (release = done));
  providers.play((seen) => ({
    after,
    ...(seen.api === "bedrock" ? objectAnswer(seen, ticket) : { status: 404 }),
  }));

  const outcomes = connectors.flatMap((connect) =>
    ["bedrock", "chat"].map((model) => {
      const ask = connect(proxy.url);
      t.after(() => ask.close?.());
      return ask({ model, stream: true, schema }).then(
        ({ object }) => object,
        (error) => says(error, /not_found/, connect.ignoresErrors) || error,
      );
    }),
  );
  // A stream that starts after all the others has its headers only when they have had theirs.
  await proxy.until(() => providers.seen.length === outcomes.length, "every request reached the provider");
  const witness = await proxy.post("/v1/responses", { model: "bedrock", input: question, stream: true });
  release();
  await witness.text();
  assert.deepEqual(
    await Promise.all(outcomes),
    connectors.flatMap(() => [ticket, true]),
  );
}

/** Declares every test for each of `callers`. `optionsOf(name)` gives the options of `declareScenarios`. */
export function declareCallers(prefix, callers, optionsOf = () => ({})) {
  for (const [name, connect] of Object.entries(callers)) {
    describe(prefix + name, () => declareScenarios(connect, optionsOf(name)));
  }
  // The Vercel AI SDK cancels a stream that begins with an error.
  const crashes = prefix.startsWith("ai ") && process.versions.node.startsWith("18.");
  const skip = crashes && "Node 18's fetch crashes when a stream with unread data is cancelled";
  test(`${prefix}keep-alives are accepted, and so is a failure after them`, { skip }, (t) =>
    checkKeepAlives(t, Object.values(callers)),
  );
}
