// Every caller dialect against every provider, and requests of other shapes and sizes.

import { randomBytes } from "node:crypto";
import { apiNames } from "../sdks/providers.mjs";
import { answerIn, chat, objectOf, prose, rows, rowsSchema, tools } from "./inputs.mjs";
import { compare, cpuCells, cpuHeadings, table } from "./measure.mjs";
import { options } from "./options.mjs";
import { startBackstop, startNginx, startProvider } from "./processes.mjs";

/** `use` gets a function that times some work for one provider API. nginx hands the same bytes to that API. */
async function withProvider(
  { text = prose(720), stream = false, paceMs = stream ? 1 : 0, secure, defaults },
  use,
) {
  const provider = await startProvider({ text, paceMs, secure });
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
      rounds: 1,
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

const image = (bytes) => ({
  messages: [
    {
      role: "user",
      content: [
        {
          type: "image_url",
          image_url: { url: `data:image/png;base64,${randomBytes(bytes * 0.75).toString("base64")}` },
        },
      ],
    },
  ],
});

function newSchema(fields) {
  const names = Array.from({ length: fields }, (_, index) => `field_${index}`);
  const field = () => ({ type: "string", maxLength: 40, description: prose(40) });
  const schema = {
    description: "SERIAL",
    ...objectOf(Object.fromEntries(names.map((name) => [name, field()]))),
  };
  const text = JSON.stringify(Object.fromEntries(names.map((name) => [name, prose(12)])));
  return { text, more: { response_format: answerIn(schema) }, defaults: { watch: "never" } };
}

const structured = (size) => ({
  text: rows(size),
  more: { response_format: answerIn(rowsSchema) },
  connections: 4,
});

export async function shapes() {
  const row = table("Work, from an OpenAI chat caller", "Provider", ...cpuHeadings);
  for (const [name, make] of [
    ["1 KB over HTTPS", () => ({ secure: true })],
    ["100 KB over HTTPS", () => ({ secure: true, more: { messages: chat("", 102_400, 100).messages } })],
    [
      "1 MB chat of 1,000 turns",
      () => ({ more: { messages: chat("", 1_024_000, 1000).messages }, connections: 4 }),
    ],
    ["50 tools", () => ({ more: { tools: tools(50) } })],
    ["500 tools", () => ({ more: { tools: tools(500) }, connections: 4 })],
    ["5 MB image", () => ({ more: image(5e6), connections: 2 })],
    ["50 MB image", () => ({ more: image(50e6), connections: 1, seconds: 4 })],
    ["200 KB structured reply, whole", () => ({ ...structured(200e3), defaults: { watch: "never" } })],
    ["2 MB structured reply, whole", () => ({ ...structured(2e6), defaults: { watch: "never" } })],
    [
      "200 KB structured reply, 50,000 events at once",
      () => ({ ...structured(200e3), stream: true, paceMs: 0, seconds: 3 }),
    ],
    ["new schema of 10 fields", () => newSchema(10)],
    ["new schema of 100 fields", () => newSchema(100)],
  ]) {
    if (!name.includes(options.only)) continue;
    const { more, connections, seconds = 2, ...provider } = make();
    await withProvider(provider, async (time) => {
      for (const api of ["chat", "gemini"]) {
        const work = {
          path: "/v1/chat/completions",
          body: { ...chat(api, 1024), ...more },
          connections,
          seconds,
        };
        row(name, api, ...cpuCells(await time(api, work)));
      }
    });
  }
}
