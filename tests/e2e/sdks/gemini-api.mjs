import assert from "node:assert/strict";
import { only, pieces, signature, tokens } from "./wire.mjs";

const placeholder = "skip_thought_signature_validator";
const ownSignature = signature("gemini", "a call");

const callParts = ({ calls }) =>
  calls.map((functionCall, index) => ({
    functionCall,
    ...(index === 0 && { thoughtSignature: ownSignature }),
  }));

const reply = (parts, finishReason) => ({
  candidates: [{ content: { role: "model", parts }, finishReason, index: 0 }],
  usageMetadata: {
    promptTokenCount: tokens.input,
    candidatesTokenCount: tokens.output,
    totalTokenCount: tokens.input + tokens.output,
  },
  modelVersion: "mock",
});

/** LangChain gives each result a turn of its own. */
function withUserTurnsJoined(contents) {
  const turns = [];
  for (const { role, parts } of contents) {
    if (role === "user" && turns.at(-1)?.role === role) turns.at(-1).parts.push(...parts);
    else turns.push({ role, parts: [...parts] });
  }
  return turns;
}

export const gemini = {
  read({ body, url }) {
    only(body, "contents systemInstruction tools toolConfig generationConfig safetySettings");
    const config = body.generationConfig ?? {};
    only(
      config,
      "maxOutputTokens stopSequences responseMimeType responseSchema responseJsonSchema thinkingConfig",
    );
    assert.ok(!(config.responseSchema && config.responseJsonSchema), "only one schema may be set");
    let waiting = [];
    let signed = 0;
    const results = [];
    for (const { role, parts } of withUserTurnsJoined(body.contents)) {
      assert.ok(["user", "model"].includes(role) && parts.length > 0, "a turn needs a role and parts");
      const answers = parts.filter((part) => part.functionResponse).map((part) => part.functionResponse);
      const calls = parts.filter((part) => part.functionCall);
      // Google's chat helpers record each chunk of a stream as a turn of its own.
      if (role === "user")
        assert.deepEqual(
          answers.map(({ name }) => name),
          waiting.splice(0),
          "results must match the calls",
        );
      if (calls.length > 0 && waiting.length === 0)
        assert.ok(calls[0].thoughtSignature, "a call is missing a thought_signature");
      waiting = [...waiting, ...calls.map((part) => part.functionCall.name)];
      for (const part of parts) {
        only(part, "text thought thoughtSignature functionCall functionResponse inlineData");
        assert.ok(
          [undefined, placeholder, ownSignature].includes(part.thoughtSignature),
          "corrupted thought signature",
        );
        if (part.thoughtSignature === ownSignature) signed++;
      }
      for (const { response } of answers) {
        assert.equal(typeof response, "object");
        results.push(JSON.stringify(response));
      }
    }
    const schema = config.responseSchema ?? config.responseJsonSchema;
    return { stream: url.includes(":streamGenerateContent?alt=sse"), results, schema, signed };
  },
  whole: (answer) =>
    reply(
      [
        answer.thinking && { text: answer.thinking, thought: true },
        answer.text && { text: answer.text },
        ...callParts(answer),
      ].filter(Boolean),
      "STOP",
    ),
  events: (answer) => [
    ...pieces(answer.thinking).map((text) => reply([{ text, thought: true }])),
    ...pieces(answer.text).map((text) => reply([{ text }])),
    reply(answer.calls.length > 0 ? callParts(answer) : [{ text: "" }], "STOP"),
  ],
  frame: (event) => (event.error ? JSON.stringify(event, null, 2) : `data: ${JSON.stringify(event)}\r\n\r\n`),
  error: { error: { code: 503, message: "Broken.", status: "UNAVAILABLE" } },
};
