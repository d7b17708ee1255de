// What a provider gets when the caller speaks another dialect, and what is never dropped on the way.
import assert from "node:assert/strict";
import { test } from "node:test";
import { apiNames, apis } from "./sdks/providers.mjs";
import { eventsOf } from "./sdks/read-reply.mjs";
import { startStage } from "./sdks/stage.mjs";
import { needsSharedData, sendJson, sharedLines } from "./support/index.mjs";

const user = (content) => ({ role: "user", content });
const hi = user("Hi");
const reported = (id) => sharedLines("reports.jsonl").find((report) => report.id === id).input.request;

test("report foreign-tool-call-id", needsSharedData, async (t) => {
  const { sent } = await startStage(t);
  const { messages } = await sent("chat", "anthropic/m", reported("foreign-tool-call-id"));
  assert.match(messages[1].content[0].id, /^[\w-]{1,40}$/);
  assert.equal(messages[2].content[0].tool_use_id, messages[1].content[0].id);
});

test("report parallel-results-not-grouped", needsSharedData, async (t) => {
  const { sent } = await startStage(t);
  for (const model of ["gemini-2.5-flash", "gemini-3-flash"]) {
    const { contents } = await sent("chat", `gemini/${model}`, reported("parallel-results-not-grouped"));
    const ids = contents.slice(2).map(({ parts }) => parts.map((part) => part.functionResponse.id));
    assert.deepEqual(ids, [["call_1", "call_2"]]);
  }
});

test("report unsigned-call-on-fallback", needsSharedData, async (t) => {
  const { sent } = await startStage(t);
  const { contents } = await sent("chat", "gemini/gemini-3-pro", reported("unsigned-call-on-fallback"));
  assert.equal(contents[1].parts[0].thoughtSignature, "skip_thought_signature_validator");
});

test("an image and a PDF go from every dialect to every provider", async (t) => {
  const { sent } = await startStage(t);
  const [png, pdf] = ["iVBORw0KGgo=", "JVBERi0xLjQ="];
  const image_url = `data:image/png;base64,${png}`;
  const file = { filename: "a.pdf", file_data: `data:application/pdf;base64,${pdf}` };
  const block = (type, media_type, data) => ({ type, source: { type: "base64", media_type, data } });
  const part = (mime_type, data) => ({ inline_data: { mime_type, data } });
  const requests = {
    chat: {
      messages: [
        user([
          { type: "image_url", image_url: { url: image_url } },
          { type: "file", file },
        ]),
      ],
    },
    responses: {
      input: [
        user([
          { type: "input_image", image_url },
          { type: "input_file", ...file },
        ]),
      ],
    },
    anthropic: {
      messages: [user([block("image", "image/png", png), block("document", "application/pdf", pdf)])],
    },
    gemini: { contents: [{ parts: [part("image/png", png), part("application/pdf", pdf)] }] },
  };
  for (const [caller, request] of Object.entries(requests)) {
    for (const api of apiNames) {
      const text = JSON.stringify(await sent(caller, `${api}/m`, request));
      assert.match(text, new RegExp(`png.*${png}.*pdf.*${pdf}`), `${caller} to ${api}`);
    }
  }
});

test("a target that cannot honour the request is skipped, and the attempt list says why", async (t) => {
  const stage = await startStage(t, {
    both: ["gemini/m", "responses/m"],
    neither: ["gemini/m", "anthropic/m"],
  });
  const cases = [
    [{ previous_response_id: "resp_1" }, /previous_response_id/],
    [{ tools: [{ type: "web_search" }] }, /web_search/],
    [{ input: [user([{ type: "input_file", file_id: "file-1" }])] }, /uploaded file/],
  ];
  for (const [fields, reason] of cases) {
    await stage.sent("responses", "both", { input: "Hi", ...fields });
    const { error } = await (await stage.post("responses", "neither", { input: "Hi", ...fields })).json();
    assert.deepEqual(
      error.attempts.map(({ kind }) => kind),
      ["skipped", "skipped"],
    );
    assert.match(error.attempts[0].detail, reason);
  }
  assert.deepEqual(
    stage.requests.map(({ url }) => url),
    cases.map(() => "/responses/v1/responses"),
  );
});

test("words that have no field at the provider still reach the model", async (t) => {
  const { sent } = await startStage(t);
  const json_schema = { name: "n", description: "One ticket.", schema: { type: "object" } };
  const tool = { name: "f", input_schema: { type: "object" }, input_examples: [{ sku: "A1" }] };
  const speakers = [
    { ...user("Yes"), name: "Ann" },
    { ...user("No"), name: "Bob" },
  ];
  const cases = [
    ["chat", { messages: [hi], response_format: { type: "json_schema", json_schema } }, /One ticket\./g],
    ["anthropic", { messages: [hi], tools: [tool] }, /A1/g],
    ["chat", { messages: speakers }, /Ann.*Bob/g],
  ];
  for (const [caller, request, words] of cases) {
    for (const api of ["responses", "gemini", "anthropic", "bedrock"]) {
      const text = JSON.stringify(await sent(caller, `${api}/m`, request));
      assert.equal(text.match(words)?.length, 1, text);
    }
  }
  const { contents } = await sent("chat", "gemini/m", { messages: speakers.slice(0, 1) });
  assert.deepEqual(contents[0].parts, [{ text: "Yes" }]);
});

test("a conversation that ends with the model's turn suits a model with prefill and one without", async (t) => {
  const stage = await startStage(t);
  const request = { messages: [hi, { role: "assistant", content: "Dear " }] };
  const lastTurn = async (model) => (await stage.sent("chat", model, request)).messages.at(-1);
  assert.equal((await lastTurn("anthropic/claude-haiku-4-5")).content[0].text, "Dear");
  assert.equal((await lastTurn("anthropic/claude-sonnet-4-6")).role, "user");
  const { error } = await (await stage.post("anthropic", "bedrock/claude-sonnet-4-6", request)).json();
  assert.match(error.attempts[0].detail, /prefilled/);

  stage.refuse(/"Dear"/, { message: "This model does not support assistant message prefill." });
  assert.equal((await lastTurn("anthropic/unknown")).role, "user");
});

test("thinking whose amount is left to the model stays on", async (t) => {
  const { sent } = await startStage(t);
  const adaptive = { messages: [hi], max_tokens: 20000, thinking: { type: "adaptive" } };
  const onBedrock = async (model) =>
    (await sent("anthropic", `bedrock/${model}`, adaptive)).additionalModelRequestFields;
  assert.deepEqual(await onBedrock("claude-opus-4-7"), {
    thinking: { type: "adaptive", display: "summarized" },
  });
  assert.deepEqual(await onBedrock("claude-haiku-4-5"), {
    thinking: { type: "enabled", budget_tokens: 8192 },
  });
  const { thinking } = await sent("gemini", "anthropic/claude-opus-4-7", {
    contents: [{ parts: [{ text: "Hi" }] }],
    generationConfig: { thinkingConfig: { thinkingBudget: -1 } },
  });
  assert.deepEqual(thinking, { type: "adaptive" });
});

test("cache marks on the system text and on a result take each provider's form", async (t) => {
  const stage = await startStage(t);
  const cache_control = { type: "ephemeral" };
  const request = {
    system: [{ type: "text", text: "Rules", cache_control }],
    tools: [{ name: "f", input_schema: { type: "object" } }],
    messages: [
      hi,
      { role: "assistant", content: [{ type: "tool_use", id: "c", name: "f", input: {} }] },
      user([{ type: "tool_result", tool_use_id: "c", content: "7", cache_control }]),
    ],
  };
  const marks = async (model) =>
    JSON.stringify(await stage.sent("anthropic", model, request)).match(/\w*cache\w+/g);
  assert.deepEqual(await marks("openrouter/m"), ["cache_control", "cache_control"]);
  assert.deepEqual(await marks("bedrock/claude-opus-4-7"), ["cachePoint", "cachePoint"]);
  assert.deepEqual(await marks("openai/gpt-5.6"), ["prompt_cache_breakpoint", "prompt_cache_breakpoint"]);
  assert.deepEqual(await marks("openaiResponses/gpt-5.6"), ["prompt_cache_breakpoint"]);
  assert.equal(await marks("openai/gpt-4.1"), null);

  const output = [{ type: "input_text", text: "7", prompt_cache_breakpoint: { mode: "explicit" } }];
  const { messages } = await stage.sent("responses", "anthropic/m", {
    input: [
      hi,
      { type: "function_call", call_id: "c", name: "f", arguments: "{}" },
      { type: "function_call_output", call_id: "c", output },
    ],
  });
  assert.deepEqual(messages[2].content, [
    { type: "tool_result", tool_use_id: "c", content: [{ type: "text", text: "7" }], cache_control },
  ]);

  stage.refuse(/cachePoint/, {
    message: "You invoked an unsupported model or your request did not allow prompt caching.",
  });
  assert.equal(await marks("bedrock/claude-opus-4-7"), null);
});

test("a caller of the legacy `functions` gets one whole call in a stream", async (t) => {
  const stage = await startStage(t);
  const calls = ["A", "B"].map((sku) => ({ name: "f", args: { sku } }));
  stage.answer = (request, response) => !sendJson(response, apis.gemini.whole({ calls }));
  const reply = await stage.post("chat", "gemini/m", {
    messages: [hi],
    functions: [{ name: "f" }],
    stream: true,
  });
  const pieces = eventsOf(await reply.text()).flatMap((chunk) => chunk.choices[0].delta.function_call ?? []);
  assert.deepEqual(pieces, [{ name: "f", arguments: '{"sku":"A"}' }]);
});

test("Anthropic's pause_turn reaches the caller as it is, and costs one call", async (t) => {
  const stage = await startStage(t);
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "q" } };
  const message = apis.anthropic.whole({ text: "Searching.", calls: [] });
  const paused = { ...message, content: [...message.content, search], stop_reason: "pause_turn" };
  stage.answer = (request, response) => !sendJson(response, paused);
  const request = {
    messages: [hi],
    max_tokens: 100,
    tools: [{ type: "web_search_20250305", name: "web_search" }],
  };
  const output_config = { format: { type: "json_schema", schema: { type: "object" } } };
  for (const body of [request, { ...request, output_config }]) {
    const reply = await stage.post("anthropic", "anthropic/m", body);
    assert.deepEqual([await reply.json(), reply.headers.get("x-backstop-outcome")], [paused, "first_try"]);
    const events = eventsOf(
      await (await stage.post("anthropic", "anthropic/m", { ...body, stream: true })).text(),
    );
    assert.equal(events.at(-2).delta.stop_reason, "pause_turn");
    assert.ok(events.some((event) => event.content_block?.id === search.id));
  }
  assert.equal(stage.requests.length, 4);

  // The caller resumes by sending the paused turn back, and the rest of the answer is only a tail.
  stage.answer = undefined;
  const messages = [hi, { role: "assistant", content: paused.content }];
  assert.deepEqual(
    (await stage.sent("anthropic", "anthropic/m", { ...request, messages })).messages,
    messages,
  );
});
