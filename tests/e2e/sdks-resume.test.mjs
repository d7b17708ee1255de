// A live text stream that breaks reaches each SDK whole, or the SDK throws.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { callers } from "./sdks/callers.mjs";
import { langchain } from "./sdks/langchain.mjs";
import { apiNames, apis, configFor, startProviders } from "./sdks/providers.mjs";
import { version6, version7 } from "./sdks/vercel.mjs";
import { startBackstop } from "./support/index.mjs";

const text = "High tide is at noon, so the café opens early today.";
const thinking = "Tides.";

/** What a model writes that does as it is asked: the last words, and the rest. */
function continuation(seen) {
  const words = seen.text.match(/these words:\\n\\n([^"]*)/)?.[1];
  return words === undefined ? text : text.slice(text.indexOf(words));
}

const named = (prefix, group) => Object.entries(group).map(([name, connect]) => [prefix + name, connect]);
const everySdk = [
  ...named("", callers),
  ...named("ai 7, ", version7),
  ...named("ai 6, ", version6),
  ...named("LangChain, ", langchain),
];

/** Starts the providers and Backstop for one `describe`. */
function useStage(policy) {
  const stage = {
    /** The first calls break as `faults` say, and every later one is whole. */
    play: (faults, write = continuation) =>
      stage.providers.play((seen) => ({ thinking, text: write(seen), ...faults.shift() })),
    stream: (ask, model) => stage.providers.expectingValidRequests(() => ask({ model, stream: true })),
  };
  before(async () => {
    stage.providers = await startProviders();
    const defaults = { attempts: 3, backoff: "1ms", breaker: "off", ...policy };
    stage.proxy = await startBackstop({ ...configFor(stage.providers.url), defaults });
  });
  after(() => Promise.all([stage.proxy?.stop(), stage.providers?.stop()]));
  return stage;
}

describe("a stream that breaks at any point", () => {
  const stage = useStage();
  const faults = ["cut", "reset", "error", "junk"];
  // The SDKs share the points out between them.
  const stride = 7;
  everySdk.forEach(([name, connect], position) => {
    it(`reaches ${name} whole`, async () => {
      const ask = connect(stage.proxy.url);
      for (const api of apiNames) {
        const count = apis[api].events({ thinking, text, calls: [] }).length;
        for (let faultAt = position % stride; faultAt < count; faultAt += stride) {
          const fault = faults[(faultAt + (position >> 1)) % faults.length];
          stage.play([{ fault, faultAt }]);
          assert.equal((await stage.stream(ask, api)).text, text, `${api}: ${fault} after ${faultAt} events`);
        }
      }
    });
  });
});

describe("a stream whose next attempt does not repeat the last words", () => {
  const stage = useStage();
  const apologize = (seen) => (seen.text.includes("these words") ? `Sorry! ${text}` : text);
  for (const [name, connect] of everySdk) {
    it(`throws in ${name}`, async () => {
      const ask = connect(stage.proxy.url);
      stage.play([{ fault: "cut", faultAt: 9 }], apologize);
      await assert.rejects(ask.textOnly ? ask.textOnly("chat") : ask({ model: "chat", stream: true }));
    });
  }
});

describe("a stream that stalls, and then breaks at the next target", () => {
  const stage = useStage({ timeouts: { idle: "500ms" } });
  Object.entries(callers).forEach(([name, connect], position) => {
    it(`reaches ${name} whole`, async () => {
      const chain = position < 2 ? ["responses", "gemini"] : ["anthropic", "chat"];
      stage.play([
        { fault: "stall", faultAt: 14 },
        { fault: "cut", faultAt: 11 },
      ]);
      assert.equal((await stage.stream(connect(stage.proxy.url), chain.join("-then-"))).text, text);
      assert.equal(stage.providers.seen[1].api, chain[1]);
    });
  });
});

describe("a Responses stream that was resumed", () => {
  const stage = useStage();

  it("cannot be named as the previous response, since the provider has only half of it", async () => {
    const post = (fields) =>
      stage.proxy.post("/v1/responses", { model: "responses", input: "Tides?", ...fields });
    stage.play([{ fault: "cut" }]);
    const events = await (await post({ stream: true })).text();
    assert.match(events, /response\.completed/);
    const [, id] = events.match(/"response":{.*?"id":"([^"]+)"/);
    const reply = await post({ previous_response_id: id });
    assert.deepEqual([reply.status, (await reply.json()).error.code], [400, "previous_response_not_found"]);
    assert.equal(stage.providers.seen.length, 2);
  });
});
