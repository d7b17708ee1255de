// The eight headline workloads, and the servers that carry them.
import { agentTurn, answerIn, chat, rows, rowsSchema, ticketSchema, varied } from "./inputs.mjs";
import { options } from "./options.mjs";
import { startBackstop, startNginx, startProvider, startSimulator } from "./processes.mjs";

export const path = "/v1/chat/completions";
export const streamOf = (events, pace) => ({
  ...chat(`canned-stream-${events}-${pace}`, 1024),
  stream: true,
});

const sameHistory = (model) => {
  const turn = agentTurn(model);
  return varied(() => ({ ...turn, messages: [...turn.messages.slice(0, -1), chat(model, 500).messages[1]] }));
};
const structured = (model, size, schema) =>
  varied(() => ({ ...chat(model, size), response_format: answerIn(schema) }));

/** `goal` is the most that Backstop's CPU time may be over nginx's. */
export const workloads = [
  { name: "1 KB chat", goal: 1.05, bodies: () => varied(() => chat("canned-plain", 1024)) },
  { name: "100 KB chat", goal: 1.3, bodies: () => varied(() => chat("canned-plain", 102_400, 100)) },
  {
    name: "1 KB structured, to Gemini",
    goal: 1.3,
    bodies: () => structured("gemini-ticket", 560, ticketSchema),
  },
  {
    name: "200-event paced stream",
    goal: 1.1,
    bodies: () => varied(() => streamOf(200, 2)),
    stream: true,
    slow: true,
  },
  { name: "an agent's turn, 276 KB", goal: 1.6, bodies: () => sameHistory("canned-plain") },
  { name: "an agent's turn, to Gemini", goal: 2.5, bodies: () => sameHistory("gemini-plain") },
  {
    name: "200 KB structured reply",
    goal: 3,
    bodies: () => structured("rows", 560, rowsSchema),
    reply: () => rows(200e3),
  },
  { name: "200 events at once", goal: 2, bodies: () => varied(() => streamOf(200, 0)), stream: true },
];

export function configBefore(upstream) {
  const key = { api_key: "benchmark-key" };
  return {
    providers: {
      openai: { type: "openai", base_url: `${upstream.url}/v1`, ...key },
      gemini: { type: "gemini", base_url: upstream.url, ...key },
      rows: { type: "openai", base_url: `${upstream.url}/chat/v1`, ...key },
    },
    routes: {
      "canned-*": ["openai/*"],
      "gemini-plain": ["gemini/canned-plain"],
      "gemini-ticket": ["gemini/canned-ticket"],
      // Else Backstop would ask for a stream, and read other bytes than nginx does.
      rows: { chain: ["rows/gpt-4.1-mini"], watch: "never" },
    },
  };
}

/** Gives `use` an upstream for the workload, with nginx and Backstop in front of it. */
export async function withServers({ stream, reply }, use, settings = {}) {
  const [simulatorPort, providerPort] = options.upstreamPorts;
  const upstream = await (reply
    ? startProvider({ text: reply(), port: providerPort })
    : startSimulator(simulatorPort));
  const servers = {
    upstream,
    nginx: await startNginx(upstream, { stream }),
    backstop: await startBackstop({ ...configBefore(upstream), ...settings }),
  };
  await use(servers);
  for (const server of Object.values(servers)) await server.stop();
}

/** nginx routes and translates nothing, so its requests name what the upstream itself knows. */
export function untranslated(work) {
  const bodies = work.bodies.map((body) => ({ ...body, model: body.model.replace("gemini-", "canned-") }));
  return { ...work, bodies, path: bodies[0].model === "rows" ? `/chat${work.path}` : work.path };
}
