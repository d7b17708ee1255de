// Hangs, quotas and outages, played against a config with nothing but one provider and one target. The tests
// run these small, and scripts/bench-hedge at full size.
import { beginStream, chatChunk, sleep, sse, startBackstop } from "./index.mjs";
import { answer, ask, many, refuse, startModels } from "./operations.mjs";
import { seeded } from "./seeded.mjs";

export const sentence = "The first half of this answer comes at once, and the second half follows it.";
const half = sentence.slice(0, sentence.indexOf(" and"));

/** Runs `play` with a proxy whose route "work" leads to `model`, and gives what it gives, with `calls`. */
export async function withDefaults(model, play, more = {}) {
  const mock = await startModels({ only: model });
  const proxy = await startBackstop({
    providers: { p: mock.provider },
    routes: { work: ["p/only"] },
    ...more,
  });
  try {
    return { ...(await play(proxy, mock)), calls: mock.requests.length };
  } finally {
    await proxy.stop();
    await mock.stop();
  }
}

export const textOf = ({ content, text }) =>
  content ?? [...text.matchAll(/"content":("[^"]*")/g)].map(([, piece]) => JSON.parse(piece)).join("");

/** One request, with the time that it took and whether the whole sentence came. */
export async function timed(proxy, fields) {
  const began = performance.now();
  const reply = await ask(proxy, "work", fields);
  const ok = reply.status === 200 && textOf(reply) === sentence && !reply.text.includes('"error"');
  return { ...reply, ok, ms: performance.now() - began };
}

export async function batch(proxy, requests, callers, fieldsOf = () => ({})) {
  const began = performance.now();
  const replies = await many(requests, callers, (number) => timed(proxy, fieldsOf(number)));
  const sorted = replies.map(({ ms }) => ms).sort((a, b) => a - b);
  const quantile = (share) => Math.round(sorted[Math.ceil(share * requests) - 1]);
  const failed = replies.filter(({ ok }) => !ok).length;
  return {
    replies,
    failed,
    p50: quantile(0.5),
    p99: quantile(0.99),
    seconds: (performance.now() - began) / 1000,
  };
}

/** Answers in 100 to 400 ms. A `share` of calls hangs, or in a stream stalls halfway. */
export function hangingModel(share) {
  const random = seeded("hangs");
  const model = async (request, response) => {
    const { stream, user, messages } = request.body;
    const honest = user === "honest";
    const hangs = !honest && random.chance(share);
    model.hangs += Number(hangs);
    if (hangs && (!stream || random.chance(0.5))) return;
    await sleep(honest ? 7000 : 100 + random.below(300));
    if (!stream) return answer(sentence)(request, response);
    // Asked to go on, it repeats the words that it is shown, as it is told to.
    const shown = messages.find(({ role }) => role === "assistant")?.content;
    if (hangs && shown) return;
    await beginStream(response, [chatChunk({ role: "assistant", content: half })]);
    if (hangs) return;
    await sleep(10);
    response.end(sse(chatChunk({ content: sentence.slice(half.length) }, "stop")) + sse("[DONE]"));
  };
  model.hangs = 0;
  return model;
}

/**
 * Takes `perSecond(seconds since the first call)` in each second, of requests or of thousands of bytes.
 * `model.used` is how much it has taken.
 */
export function limitedModel(perSecond, { retryAfter = false, byTokens = false } = {}) {
  const random = seeded("quota");
  let began;
  let window;
  let spent;
  const model = async (request, response) => {
    began ??= performance.now();
    const second = Math.floor((performance.now() - began) / 1000);
    if (second !== window) [window, spent] = [second, 0];
    const cost = byTokens ? request.text.length / 1000 : 1;
    if (spent + cost > perSecond(second)) {
      const message = `Rate limit reached on ${byTokens ? "tokens" : "requests"} per minute.`;
      return refuse(429, message, retryAfter ? { "retry-after": "1" } : {})(request, response);
    }
    spent += cost;
    model.used += cost;
    await sleep(100 + random.below(300));
    return answer(sentence)(request, response);
  };
  model.used = 0;
  return model;
}
