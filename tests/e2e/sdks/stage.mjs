// The proxy in front of one mock of all five APIs, for tests that look at the very request that a provider gets.
import assert from "node:assert/strict";
import { sendJson, startBackstop, startMock } from "../support/index.mjs";
import { apis, configFor } from "./providers.mjs";

const paths = { chat: "/v1/chat/completions", responses: "/v1/responses", anthropic: "/v1/messages" };

/** `stage.answer(request, response)` may be set, and gives true where it has answered. */
export async function startStage(t, routes = {}) {
  const mock = await startMock(
    (request, response) =>
      stage.answer?.(request, response) ||
      sendJson(response, apis[request.url.split("/")[1]].whole({ text: "{}", calls: [] })),
    { t },
  );
  const { providers } = configFor(mock.url);
  Object.assign(providers, {
    openai: { ...providers.chat, vendor: "openai" },
    openaiResponses: { ...providers.responses, vendor: "openai" },
    openrouter: { ...providers.chat, type: "openrouter" },
  });
  const proxy = await startBackstop({ providers, routes, defaults: { attempts: 1 } }, { t });
  const stage = {
    requests: mock.requests,
    post: (caller, model, body) =>
      caller === "gemini"
        ? proxy.post(`/v1beta/models/${model}:generateContent`, body)
        : proxy.post(paths[caller], { ...body, model }),
    /** The body that the provider got last, for a call that must succeed. */
    async sent(caller, model, body) {
      const reply = await stage.post(caller, model, body);
      assert.equal(reply.status, 200, await reply.text());
      return mock.requests.at(-1).body;
    },
    /** From now on, a request whose text matches `pattern` gets a 400. */
    refuse(pattern, error) {
      stage.answer = (request, response) => {
        if (!pattern.test(request.text)) return false;
        sendJson(response, { error }, 400);
        return true;
      };
    },
  };
  return stage;
}
