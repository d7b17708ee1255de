// The other tests lean on the simulator's refusals, so these show that it does refuse.
import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { GoogleGenAI } from "@google/genai";
import { asSchema, call, clientOf, good, question, ticket, ticketSchema, times } from "./support/chain.mjs";
import { startBackstop, startSimulator } from "./support/index.mjs";

const holding = (a, more) => ({ type: "object", properties: { a }, required: ["a"], ...more });
const closed = (a) => holding(a, { additionalProperties: false });
const contents = [{ role: "user", parts: [{ text: "Hello" }] }];

describe("the simulator", () => {
  let simulator;
  before(async () => (simulator = await startSimulator()));
  after(() => simulator.stop());

  async function assertRefused(path, body, reason) {
    const reply = await fetch(simulator.url + path, { method: "POST", body: JSON.stringify(body) });
    assert.equal(reply.status, 400, String(reason));
    assert.match((await reply.json()).error.message, reason);
  }

  it("is understood by both providers' SDKs, streamed and not", async () => {
    await simulator.script("m", times(4, good));
    for (const stream of [false, true]) {
      assert.equal((await call(clientOf(simulator), { model: "m", ...question, stream })).text, good.text);
    }
    const { models } = new GoogleGenAI({
      apiKey: "any",
      vertexai: false,
      httpOptions: { baseUrl: simulator.url },
    });
    assert.equal((await models.generateContent({ model: "m", contents })).text, good.text);
    let text = "";
    for await (const chunk of await models.generateContentStream({ model: "m", contents }))
      text += chunk.text;
    assert.equal(text, good.text);
  });

  it("fails a sticky prompt every time, and lets a changed one through", async () => {
    await simulator.script("m", [{ fault: "empty", sticky: true }, good]);
    const texts = [];
    for (const content of ["one", "one", "two", "one"]) {
      texts.push(
        (await call(clientOf(simulator), { model: "m", messages: [{ role: "user", content }] })).text,
      );
    }
    assert.deepEqual(texts, ["", "", good.text, ""]);
  });

  it("refuses what OpenAI refuses", async () => {
    const cases = [
      [asSchema(holding({ type: "string" })), /additionalProperties/],
      [asSchema({ ...closed({ type: "string" }), required: [] }), /'required'/],
      [asSchema(closed({ oneOf: [{ type: "string" }] })), /'oneOf' is not permitted/],
      [asSchema(closed({ type: "array", items: {} })), /'type' key/],
      [asSchema({ type: "array", items: { type: "string" } }), /object/],
      [asSchema(times(11).reduce(closed, { type: "string" })), /nesting/],
      [{ response_format: { type: "json_object" } }, /word 'json'/],
      [{ model: "gpt-5", max_tokens: 5 }, /max_completion_tokens/],
      [{ messages: [{ role: "tool", tool_call_id: "a", content: "" }] }, /tool call/],
    ];
    for (const [body, reason] of cases)
      await assertRefused("/v1/chat/completions", { model: "m", ...question, ...body }, reason);
  });

  it("refuses what Gemini refuses", async () => {
    const typed = (responseSchema) => ({
      generationConfig: { response_mime_type: "application/json", responseSchema },
    });
    const turn = (role, part) => ({ role, parts: [{ [part]: { name: "f" } }] });
    const cases = [
      [{ messages: [] }, /Unknown name "messages"/],
      [typed(closed({ type: "string" })), /Unknown name "additionalProperties"/],
      [typed(holding({ type: "string", const: "x" })), /Unknown name "const"/],
      [typed(holding({ type: ["string", "null"] })), /cannot start list/],
      [typed(holding({ type: "object" })), /non-empty for OBJECT/],
      [typed(holding({ type: "string", format: "uri" })), /'enum' and 'date-time'/],
      [{ contents: [...contents, turn("user", "functionResponse")] }, /function response parts/],
      [
        { contents: [...contents, turn("model", "functionCall"), turn("user", "functionResponse")] },
        /thought_signature/,
      ],
    ];
    for (const [body, reason] of cases)
      await assertRefused("/v1/models/gemini-3:generateContent", { contents, ...body }, reason);
  });

  it("says what is wrong with a script", async () => {
    await assertRefused("/simulator/script", { model: "m", steps: ["lop"] }, /"lop".*loop/);
    await assertRefused("/simulator/script", { model: "m", steps: [{ delay: "soon" }] }, /delay.*soon/);
  });

  it("answers an unscripted model by its schema, and keeps nothing of it", async () => {
    const { text } = await call(clientOf(simulator), {
      model: "other",
      ...question,
      ...asSchema(ticketSchema),
    });
    assert.deepEqual(Object.keys(JSON.parse(text)), Object.keys(ticket));
    assert.deepEqual(await simulator.calls("other"), []);
  });

  it("has canned replies that pass through the proxy at the first try", async (t) => {
    const client = clientOf(await startBackstop({ providers: simulator.providers }, { t }));
    for (const provider of ["gemini", "openai"]) {
      const cases = [
        ["plain", {}, 720],
        ["ticket", asSchema(ticketSchema), 89],
        ["stream-3000-0", { stream: true }, 47000],
      ];
      for (const [name, body, least] of cases) {
        const result = await call(client, { model: `${provider}/canned-${name}`, ...question, ...body });
        assert.deepEqual([result.headers.get("x-backstop-outcome"), result.finish], ["first_try", "stop"]);
        assert.ok(result.text.length >= least, `${name}: ${result.text.length}`);
      }
    }
  });
});
