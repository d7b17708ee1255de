// What the tests of limits and budgets share: a provider whose every answer costs 100 tokens, and callers.
import { chatCompletion, sendJson, sleep, startMock } from "./index.mjs";

export const tokensPerAnswer = 100;
const usage = { prompt_tokens: 30, completion_tokens: 70, total_tokens: tokensPerAnswer };

/** The model "hang" never answers, and "empty" answers with nothing, which is retried. */
export async function startMeteredProvider(t, delayMs = 0) {
  const mock = await startMock(
    async (request, response) => {
      if (request.body?.model === "hang") return;
      mock.mostAtOnce = Math.max(mock.mostAtOnce, ++mock.atOnce);
      await sleep(delayMs);
      mock.atOnce--;
      sendJson(response, { ...chatCompletion(request.body?.model === "empty" ? "" : "Hi"), usage });
    },
    { t },
  );
  return Object.assign(mock, { atOnce: 0, mostAtOnce: 0, config: { type: "openai", base_url: mock.url } });
}

export const keyOf = (name) => `the-key-of-${name}`;
const bearer = (name) => ({ authorization: `Bearer ${keyOf(name)}` });

/** Gives `{ status, headers, error }`. */
export async function call(proxy, { client = "team", model = "m", signal, ...fields } = {}) {
  const body = { model: `p/${model}`, messages: [{ role: "user", content: "Hello" }], ...fields };
  const reply = await proxy.post("/v1/chat/completions", body, { headers: bearer(client), signal });
  return { status: reply.status, headers: reply.headers, error: (await reply.json()).error };
}

export const read = (proxy, path, client = "team") => fetch(proxy.url + path, { headers: bearer(client) });

/** What /stats says is left of one of the client's own limits. */
export async function remaining(proxy, name, client = "team") {
  const { allowances } = await (await read(proxy, "/stats", client)).json();
  return allowances.find((allowance) => allowance.name === name && allowance.client === client).remaining;
}

/** Each of `count` callers goes on until `isLast(reply)`. Gives all the replies. */
export async function crowd(proxies, count, isLast, fields) {
  const replies = [];
  const caller = async (_, index) => {
    for (let reply; !reply || !isLast(reply); replies.push(reply))
      reply = await call(proxies[index % proxies.length], fields);
  };
  await Promise.all(Array.from({ length: count }, caller));
  return replies;
}

export const isRefusal = (reply) => reply.status !== 200;
export const successesIn = (replies) => replies.filter((reply) => !isRefusal(reply)).length;

/** By the month, since a test that ran across the end of a period would see the budget start again. */
export const budgetOf = (amounts) => ({ ...amounts, per: "month" });
