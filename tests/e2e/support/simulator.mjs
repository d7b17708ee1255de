// Runs `backstop simulate`, the provider with scripted faults that docs/simulator.md describes.
//
//   const simulator = await startSimulator({ t });
//   const proxy = await startBackstop({ providers: simulator.providers }, { t });   // "gemini" and "openai"
//   await simulator.script("flash", ["unavailable", { text: "Hello" }]);
//   ... call the model "gemini/flash" ...
//   const [first, second] = await simulator.calls("flash");   // { path, headers, body, fault, state, events }
import assert from "node:assert/strict";
import { spawnBackstop } from "./backstop.mjs";
import { waitFor } from "./wait.mjs";

export async function startSimulator(options) {
  const server = await spawnBackstop(["simulate", "--listen", "127.0.0.1:0"], options).listening();
  const calls = async (model) =>
    (await fetch(`${server.url}/simulator/calls?model=${encodeURIComponent(model)}`)).json();
  return {
    url: server.url,
    providers: {
      gemini: { type: "gemini", base_url: server.url, api_key: "gemini-test-key" },
      openai: { type: "openai", base_url: `${server.url}/v1`, api_key: "openai-test-key" },
    },
    /** Replaces the script of `model` and forgets its calls. `more` holds `cycle`. */
    async script(model, steps, more = {}) {
      const reply = await server.post("/simulator/script", { model, steps, ...more });
      assert.equal(reply.status, 200, await reply.text());
    },
    calls,
    /** The calls to `model`, once none of them is open. */
    settledCalls: (model) =>
      waitFor(async () => {
        const seen = await calls(model);
        return seen.every((call) => call.state !== "open") && seen;
      }, `the calls to ${model} to end`),
    stop: () => server.stop(),
  };
}
