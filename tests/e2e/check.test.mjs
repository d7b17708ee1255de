// `backstop check`: what it refuses, and what --live finds out.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { chatCompletion, geminiReply, runBackstop, sendJson, startMock } from "./support/index.mjs";
import { scratchFolder } from "./support/scratch.mjs";

const toolCall = chatCompletion(null, "tool_calls");
toolCall.choices[0].message.tool_calls = [
  { id: "call_1", type: "function", function: { name: "report", arguments: '{"ok":true}' } },
];
const claudeCall = {
  type: "message",
  role: "assistant",
  content: [{ type: "tool_use", id: "toolu_1", name: "report", input: { ok: true } }],
  stop_reason: "tool_use",
};

function answer({ url, body, headers }, response) {
  if (url.endsWith(":rawPredict")) return sendJson(response, claudeCall);
  if (url.includes("gemini")) return sendJson(response, geminiReply('{"ok":true}'));
  if (url.endsWith("/embeddings")) return sendJson(response, { data: [{ index: 0, embedding: [0.5] }] });
  const refuse = (status, message) => sendJson(response, { error: { message } }, status);
  if (headers.authorization !== "Bearer good-key")
    return refuse(401, `Incorrect\n\u001b[2Jkey: ${headers.authorization}`);
  if (body.model === "gone") return refuse(404, "The model `gone` does not exist.");
  if (body.service_tier) return refuse(400, "Invalid service_tier argument.");
  sendJson(response, body.model === "chatty" ? chatCompletion("Sure!") : toolCall);
}

async function checkLive(t, config, args = []) {
  const mock = await startMock(answer, { t });
  const openai = { type: "openai", base_url: mock.url };
  const providers = {
    p: { ...openai, api_key: "good-key" },
    stale: { ...openai, api_key: "stale-key" },
    theirs: { ...openai, api_key: "passthrough" },
    v: { type: "vertex", base_url: mock.url, project: "mine", api_key: "k" },
  };
  const run = await runBackstop(["check", "--live", ...args], {
    config: { providers, defaults: { watch: "never" }, ...config },
  });
  const rows = run.stdout
    .trimEnd()
    .split("\n")
    .slice(1)
    .map((line) => line.split(/ {2,}/));
  return {
    ...run,
    mock,
    rows: rows.map(([target, routes, result, , ...note]) => [target, routes, result, note.join(" ")]),
  };
}

test("--live calls each target once with a schema and a tool, and spends no budget", async (t) => {
  const files = scratchFolder(t);
  const { code, rows, mock } = await checkLive(
    t,
    {
      routes: {
        a: ["p/m", "v/claude-sonnet-4-6"],
        "gemini-*": ["v/*", "p/m"],
        e: ["p/text-embedding-3-small"],
      },
      store: join(files.path, "spent"),
      budget: { tokens: 0, per: "day" },
    },
    ["--model", "gemini-3.7-flash"],
  );
  assert.deepEqual(rows, [
    ["p/m", "a, gemini-*", "ok", "called the tool"],
    ["v/claude-sonnet-4-6", "a", "ok", "called the tool"],
    ["v/gemini-3.7-flash", "gemini-*", "ok", "kept to the schema, but did not call the tool"],
    ["p/text-embedding-3-small", "e", "ok", "gave an embedding"],
  ]);
  assert.equal(code, 0);
  assert.equal(mock.requests.length, 4);
  const { body } = mock.requests.find((request) => request.body.model === "m");
  assert.deepEqual([body.tools.length, body.response_format.type], [1, "json_schema"]);
  const claude = mock.requests.find(({ url }) => url.includes("claude"));
  assert.equal(
    claude.url,
    "/v1/projects/mine/locations/global/publishers/anthropic/models/claude-sonnet-4-6:rawPredict",
  );
  assert.deepEqual([claude.body.anthropic_version, claude.body.model], ["vertex-2023-10-16", undefined]);
  assert.deepEqual(readdirSync(files.path), []);
});

test("--live shows each broken fallback in the provider's words, and fails", async (t) => {
  const priority = { target: "p/m", extra_body: { service_tier: "priorty" } };
  const { code, rows, stderr } = await checkLive(t, {
    routes: { a: ["p/m", "stale/m", "p/gone", "p/chatty", priority, "theirs/m"], "x*": ["p/*"] },
  });
  const expected = [
    /^p\/m,a,ok/,
    /^stale\/m,a,FAILED,auth \(HTTP 401\): .*Incorrect.*key: Bearer \[redacted\]/,
    /^p\/gone,a,FAILED,not_found \(HTTP 404\): .*`gone` does not exist/,
    /^p\/chatty,a,FAILED,invalid_json/,
    /^p\/m,a,FAILED,bad_request \(HTTP 400\): .*Invalid service_tier/,
    /^theirs\/m,a,skipped,it uses the caller's key/,
    /^p\/x\*,x\*,skipped,.*--model/,
  ];
  assert.equal(rows.length, expected.length);
  rows.forEach((row, index) => assert.match(row.join(), expected[index]));
  assert.ok(!rows.join().includes("\u001b"));
  assert.deepEqual([code, stderr], [1, "backstop: 4 of 5 targets failed\n"]);
});

test("--live does not pass when it called nothing", async (t) => {
  const nothing = await checkLive(t, {});
  assert.equal(nothing.code, 1);
  assert.match(nothing.stderr, /--model provider\/model/);
  assert.equal((await checkLive(t, {}, ["--model", "p/m"])).code, 0);
});

test("a budget in dollars needs a price for each target that it can reach", async () => {
  const check = (budgets) =>
    runBackstop(["check"], {
      config: `providers: {p: {type: openai}}
store: spent.json
prices: {"p/cheap*": {input: 1, output: 2}}
routes: {priced: p/cheap-1, "cheap-*": p/*, other: [p/cheap-1, p/dear]}
${budgets}`,
    });
  const refused = await check("budget: {usd: 5, per: day}");
  assert.match(refused.stderr, /backstop\.yaml:5: budget: .* p\/dear has none; add `prices/);
  assert.equal(refused.code, 1);
  assert.equal((await check("budget: {tokens: 5, per: day}")).code, 0);
  const client = (routes) => `clients: {c: {key: k, routes: ${routes}, budget: {usd: 5, per: day}}}`;
  assert.equal((await check(client('[priced, "cheap-*"]'))).code, 0);
  assert.match((await check(client("[other]"))).stderr, /clients\.c\.budget: .* p\/dear has none/);
});
