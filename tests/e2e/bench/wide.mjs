// Every caller dialect against every provider, and requests of other shapes and sizes.
import { apiNames } from "../sdks/providers.mjs";
import { chat, prose } from "./inputs.mjs";
import { compare, table } from "./measure.mjs";
import { options } from "./options.mjs";
import { startBackstop, startNginx, startProvider } from "./processes.mjs";
import { workAtAnySize } from "./shapes.mjs";

/** `use` gets a function that times some work for one provider API. nginx hands the same bytes to that API. */
async function withProvider(
  { text = prose(720), calls, stream = false, paceMs = stream ? 1 : 0, secure, defaults },
  use,
) {
  const provider = await startProvider({ text, calls, paceMs, secure });
  const { config, caFile } = provider;
  const nginx = await startNginx(provider, { stream, caFile });
  const backstop = await startBackstop({ ...config, defaults });
  await use((api, { body, ...rest }) => {
    const work = { ...rest, bodies: [body] };
    return compare({
      nginx,
      backstop,
      work,
      plain: { ...work, path: `/${api}/${stream ? "stream" : ""}` },
      rounds: work.rounds ?? 1,
      seconds: work.seconds ?? 1,
    });
  });
  for (const server of [nginx, backstop, provider]) await server.stop();
}

/** The same chat as each kind of SDK sends it. */
const callers = {
  chat: (body, stream) => ({ path: "/v1/chat/completions", body: { ...body, stream } }),
  responses: ({ model, messages }, stream) => ({
    path: "/v1/responses",
    body: { model, input: messages, stream },
  }),
  gemini: ({ model, messages: [system, ...turns] }, stream) => ({
    path: `/v1beta/models/${model}:${stream ? "streamGenerateContent?alt=sse" : "generateContent"}`,
    body: {
      systemInstruction: { parts: [{ text: system.content }] },
      contents: turns.map(({ role, content }) => ({
        role: role === "user" ? role : "model",
        parts: [{ text: content }],
      })),
    },
  }),
  anthropic: ({ model, messages: [system, ...messages] }, stream) => ({
    path: "/v1/messages",
    body: { model, max_tokens: 1024, system: system.content, messages, stream },
  }),
};

export async function dialects() {
  for (const [title, size, turns, stream] of [
    ["1 KB", 1024, 2, false],
    ["100 KB", 102_400, 100, false],
    ["180-event paced stream", 1024, 2, true],
  ]) {
    const row = table(`${title}: caller, provider`, ...apiNames);
    await withProvider({ stream }, async (time) => {
      for (const [name, caller] of Object.entries(callers)) {
        const cells = [];
        for (const api of apiNames) {
          const { backstop, ratio } = await time(api, {
            ...caller(chat(api, size, turns), stream),
            seconds: stream ? 2 : 1,
          });
          cells.push(`${ratio.toFixed(2)} (${backstop.toFixed(0)} µs)`);
        }
        row(name, ...cells);
      }
    });
  }
}

export async function shapes() {
  const row = table(
    "Work, from an OpenAI chat caller",
    "Provider",
    "µs",
    "Over nginx",
    "Ten times the size, µs",
    "Over nginx",
    "Growth",
    "nginx's growth",
  );
  const apis = ["chat", "gemini"];
  for (const [name, make] of Object.entries(workAtAnySize)) {
    if (!name.includes(options.only)) continue;
    const results = { chat: [], gemini: [] };
    for (const times of [1, 10]) {
      const { more, connections = 4, seconds = 2, ...provider } = make(times);
      await withProvider(provider, async (time) => {
        for (const api of apis) {
          const body = { ...chat(api, 1024), ...more };
          results[api].push(
            await time(api, {
              path: "/v1/chat/completions",
              body,
              connections,
              seconds,
              rounds: options.quick ? 1 : 3,
            }),
          );
        }
      });
    }
    for (const api of apis) {
      const [small, large] = results[api];
      const cells = results[api].flatMap(({ backstop, ratio }) => [backstop.toFixed(0), ratio.toFixed(1)]);
      row(
        name,
        api,
        ...cells,
        ...["backstop", "nginx"].map((proxy) => (large[proxy] / small[proxy]).toFixed(1)),
      );
    }
  }
}
