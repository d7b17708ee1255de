// Requests for the benchmarks, made afresh in each run so that nothing can be tuned to them.
const pick = (items) => items[Math.floor(Math.random() * items.length)];
const word = () =>
  Array.from({ length: 2 + Math.random() * 7 }, () => pick("eeetaoinshrdlucmfwypvbg")).join("");
const vocabulary = [...Array.from({ length: 3000 }, word), "café", "naïve", "größe", "—"];

/** Text with a line break or a quotation, which JSON must escape, about every 80 characters. */
export function prose(size) {
  let text = "";
  while (text.length < size) {
    const roll = Math.random();
    text += roll < 0.01 ? `"${pick(vocabulary)}" ` : pick(vocabulary) + (roll < 0.06 ? ".\n" : " ");
  }
  return text.slice(0, size);
}

export const chat = (model, size, turns = 2) => ({
  model,
  temperature: 0.2,
  messages: Array.from({ length: turns }, (_, index) => ({
    role: index === 0 ? "system" : ["assistant", "user"][index % 2],
    content: prose(Math.floor((size - 50) / turns) - 45),
  })),
});

export const objectOf = (properties) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});

export const answerIn = (schema) => ({
  type: "json_schema",
  json_schema: { name: "answer", strict: true, schema },
});

export const ticketSchema = {
  $schema: "https://json-schema.org/draft/2020-12/schema",
  ...objectOf({
    category: { type: "string", enum: ["billing", "bug", "account", "other"] },
    priority: { type: "string", enum: ["low", "medium", "high"] },
    summary: { type: "string", minLength: 8, maxLength: 120 },
  }),
};

export const tools = (count) =>
  Array.from({ length: count }, (_, index) => ({
    type: "function",
    function: {
      name: `${word()}_${index}`,
      description: prose(200),
      parameters: objectOf({
        [`${word()}_id`]: { type: "string", pattern: "^[a-z0-9-]+$", description: prose(60) },
        limit: { type: "integer", minimum: 1, maximum: 100, description: prose(60) },
        mode: { type: "string", enum: ["a", "b", "c"].map((letter) => letter + word()) },
        tags: { type: "array", items: { type: "string" }, description: prose(60) },
      }),
    },
  }));

export const rowsSchema = objectOf({
  rows: {
    type: "array",
    items: objectOf({
      id: { type: "integer", minimum: 0 },
      day: { type: "string", format: "date" },
      price: { type: "number", exclusiveMinimum: 0 },
      state: { type: "string", enum: ["open", "paid", "void"] },
      note: { type: "string", maxLength: 200 },
    }),
  },
});

export const rows = (size) =>
  JSON.stringify({
    rows: Array.from({ length: size / 135 }, (_, id) => ({
      id,
      day: new Date(Math.random() * 2e12).toISOString().slice(0, 10),
      price: Math.ceil(Math.random() * 1e5 + 1) / 100,
      state: pick(["open", "paid", "void"]),
      note: prose(60),
    })),
  });

/** A turn of an agent: 50 tools, and 100 calls with their results. It comes to some 276 KB. */
export function agentTurn(model) {
  const offered = tools(50);
  const history = Array.from({ length: 100 }, (_, index) => {
    const { name, parameters } = pick(offered).function;
    const values = { [parameters.required[0]]: word(), limit: 10, mode: parameters.properties.mode.enum[0] };
    const called = { name, arguments: JSON.stringify({ ...values, tags: [prose(40), prose(40)] }) };
    const id = `call_${word()}${index}`;
    return [
      { role: "assistant", content: null, tool_calls: [{ id, type: "function", function: called }] },
      { role: "tool", tool_call_id: id, content: prose(1960) },
    ];
  });
  const [system, user] = chat(model, 4096).messages;
  return {
    model,
    tools: offered,
    messages: [system, user, ...history.flat(), { role: "user", content: prose(200) }],
  };
}

/** So many bodies that the CPU cannot learn their branches. The last message of each ends in a serial number. */
export const varied = (make) =>
  Array.from({ length: 16 }, () => {
    const body = make();
    const last = body.messages.at(-1);
    return {
      ...body,
      messages: [...body.messages.slice(0, -1), { ...last, content: `${last.content} SERIAL` }],
    };
  });
