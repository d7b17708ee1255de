// Kinds of work other than the headline's, each at any size.
import { randomBytes } from "node:crypto";
import { answerIn, chat, objectOf, prose, rows, rowsSchema, tools } from "./inputs.mjs";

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

const structured = (size) => ({ text: rows(size), more: { response_format: answerIn(rowsSchema) } });

function toolCalls(count) {
  const parameters = objectOf({ query: { type: "string" } });
  return {
    text: "",
    calls: Array.from({ length: count }, () => ({
      name: "find",
      args: { query: prose(30) },
    })),
    more: { tools: [{ type: "function", function: { name: "find", parameters } }] },
  };
}

const history = (times) => ({ more: { messages: chat("", times * 102_400, times * 100).messages } });

/**
 * Each makes its work at `times` the size that its name says: `more` for the request, `defaults` for Backstop,
 * and the rest for the provider.
 */
export const workAtAnySize = {
  "100 KB chat": history,
  "100 KB chat over HTTPS": (times) => ({ ...history(times), secure: true }),
  "50 tools": (times) => ({ more: { tools: tools(times * 50) } }),
  "5 MB image": (times) => ({ more: image(times * 5e6), connections: 1, seconds: 4 }),
  "200 KB structured reply, whole": (times) => ({
    ...structured(times * 200e3),
    defaults: { watch: "never" },
  }),
  "20 KB structured reply in 5,000 events": (times) => ({
    ...structured(times * 20e3),
    stream: true,
    paceMs: 0,
  }),
  "2,000 tool calls in a reply": (times) => toolCalls(times * 2000),
  "new schema of 10 fields": (times) => newSchema(times * 10),
};
