// No request, however odd, changes how another caller's request is sent.
import assert from "node:assert/strict";
import { test } from "node:test";
import { apis } from "./sdks/providers.mjs";
import { sendJson, sse, startBackstop, startMock } from "./support/index.mjs";
import { levelFormat, many } from "./support/operations.mjs";
import { seeded } from "./support/seeded.mjs";

const routes = ["openai", "local", "google", "claude"];
const tools = [
  { type: "function", function: { name: "look", parameters: { type: "object", properties: {} } } },
];
const forms = [
  {},
  { stream: true },
  levelFormat,
  { ...levelFormat, stream: true },
  { tools },
  { temperature: 0 },
];

// What a caller can put into an error's text: as the name of a field, a schema, a tool or a file.
const words = (
  "stream stream_options max_tokens max_completion_tokens response_format json_schema strict temperature tools " +
  "billing quota api_key application/octet-stream maxOutputTokens responseJsonSchema system thinking"
).split(" ");

const refusals = [
  (word) => [400, `Unknown parameter: '${word}'.`],
  (word) => [400, `Invalid schema for response_format '${word}': 'minimum' is not permitted.`],
  (word) => [400, `Invalid file data: unsupported MIME type '${word}'.`],
  (word) => [
    400,
    `Invalid JSON payload received. Unknown name "${word}" at 'contents[0]': Cannot find field.`,
  ],
  (word) => [400, `messages.0.${word}: Extra inputs are not permitted`],
  (word) => [403, `You do not have permission to access the File ${word} or it may not exist.`],
  (word) => [404, `No such file: ${word}`],
  () => [400, "This model's maximum context length is 8192 tokens. However, you requested 70000 tokens."],
  () => [422, "`inputs` tokens + `max_new_tokens` must be <= 8193. Given: 7000 `inputs` tokens."],
  () => [429, "Request too large for this model on tokens per min (TPM): Limit 30000, Requested 90000."],
  () => [500, "Internal error."],
  () => [503, "The model is overloaded."],
];

// An odd request is refused always, or only the first time, so that whatever Backstop changes seems to work.
function oddRequest(seed) {
  const random = seeded(seed);
  const word = random.pick(words);
  const [status, message] = random.pick(refusals)(word);
  const content = [{ type: "text", text: `Odd ${seed}`, [word]: true }];
  const body = { model: random.pick(routes), ...random.pick(forms), messages: [{ role: "user", content }] };
  const headers = random.chance(0.2) ? { "x-backstop-attempt-timeout": "1ms" } : {};
  return {
    body,
    headers,
    status,
    message,
    refusalsLeft: random.pick([1, Infinity]),
    copies: random.pick([1, 6]),
  };
}

test("after any odd request, good ones are sent exactly as on a fresh process", async (t) => {
  let odd;
  const mock = await startMock(
    (request, response) => {
      if (request.text.includes("Odd ") && odd.refusalsLeft-- > 0)
        return sendJson(response, { error: { message: odd.message } }, odd.status);
      const api = apis[{ google: "gemini", claude: "anthropic" }[request.url.split("/")[1]] ?? "chat"];
      const said = { text: '{"level":"low"}', calls: [], request: request.body };
      if (!(request.body.stream ?? request.url.includes(":stream")))
        return sendJson(response, api.whole(said));
      response.writeHead(200, { "content-type": "text/event-stream" });
      return response.end(
        api
          .events(said)
          .map(api.frame ?? ((event) => sse(event, event.type)))
          .join(""),
      );
    },
    { t },
  );
  const provider = (name, more) => ({
    base_url: `${mock.url}/${name}`,
    api_key: ["key-one", "key-two"],
    ...more,
  });
  const proxy = await startBackstop(
    {
      providers: {
        openai: provider("openai", { type: "openai", vendor: "openai" }),
        local: provider("local", { type: "vllm" }),
        google: provider("google", { type: "gemini" }),
        claude: provider("claude", { type: "anthropic" }),
      },
      clients: { odd: "the-odd-callers-key", good: "the-good-callers-key" },
      defaults: { backoff: "1ms", queue: "20ms" },
      routes: Object.fromEntries(routes.map((name) => [name, [`${name}/model`, "local/fallback"]])),
    },
    { t },
  );
  const post = async (client, body, headers) => {
    const authorization = `Bearer the-${client}-callers-key`;
    const reply = await proxy.post("/v1/chat/completions", body, { headers: { authorization, ...headers } });
    await reply.text();
    return reply.headers.get("x-backstop-outcome");
  };

  async function sendGoodOnes(model) {
    mock.requests.length = 0;
    for (const form of forms)
      assert.equal(
        await post("good", { model, ...form, messages: [{ role: "user", content: "Good" }] }),
        "first_try",
      );
    const calls = mock.requests.filter(({ text }) => text.includes("Good"));
    const keys = calls.map(
      ({ headers }) => headers.authorization ?? headers["x-goog-api-key"] ?? headers["x-api-key"],
    );
    return { sent: calls.map(({ url, text }) => `${url} ${text}`), keys: new Set(keys).size };
  }

  const fresh = {};
  for (const model of routes) fresh[model] = await sendGoodOnes(model);
  for (let seed = 0; seed < 250; seed++) {
    odd = oddRequest(seed);
    await many(odd.copies, odd.copies, () => post("odd", odd.body, odd.headers));
    const about = `seed ${seed}: ${odd.status} ${odd.message}`;
    const after = await sendGoodOnes(odd.body.model).catch((error) =>
      assert.fail(`${about}\n${error.message}`),
    );
    assert.deepEqual({ about, ...after }, { about, ...fresh[odd.body.model] });
  }
});
