// Captured requests, and `backstop replay`.
import assert from "node:assert/strict";
import { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";
import { projectRoot, runBackstop, startBackstop, waitFor } from "./support/index.mjs";
import { answer, ask, levelFormat, refuse, startModels } from "./support/operations.mjs";
import { scratchFolder } from "./support/scratch.mjs";

const KEY = "the-client-test-key";

async function start(t, requests) {
  const file = join(scratchFolder(t).path, "failed.jsonl");
  const mock = await startModels(
    { m: answer('{"level":"medium"}'), other: answer('{"level":"high"}') },
    { t },
  );
  const config = {
    providers: { p: mock.provider },
    routes: { triage: { chain: ["p/m"], attempts: 1, nonce: "none" }, second: ["p/other"] },
    clients: { team: { key: KEY, routes: ["triage"] } },
    capture: { file, requests },
  };
  const proxy = await startBackstop(config, { t });
  const captured = async (reply) => {
    const id = reply.headers.get("x-backstop-request-id");
    await waitFor(
      () =>
        existsSync(file) &&
        readFileSync(file, "utf8").includes(id) &&
        readFileSync(file, "utf8").endsWith("\n"),
    );
    return id;
  };
  const fail = async () => {
    const messages = [{ role: "user", content: 'PRIVATE-PROMPT "é" 😀' }];
    return captured(
      await ask(proxy, "triage", {
        ...levelFormat,
        messages,
        headers: { authorization: `Bearer ${KEY}`, cookie: "PRIVATE-COOKIE" },
      }),
    );
  };
  return {
    file,
    mock,
    proxy,
    captured,
    fail,
    replay: (...args) => runBackstop(["replay", ...args], { config }),
  };
}

describe("backstop replay", () => {
  test("sends the same request to its own route, another route or another target", async (t) => {
    const { file, mock, fail, replay } = await start(t, true);
    const id = await fail();
    const before = readFileSync(file, "utf8");
    assert.doesNotMatch(before, /test-key|PRIVATE-COOKIE/);

    const again = await replay(id);
    assert.equal(again.code, 1);
    assert.match(
      again.stdout,
      /Captured:\n {2}1\. p\/m {2}schema_violation[^]*Replayed: failed \(HTTP 422\)\n {2}1\. p\/m {2}schema_violation/,
    );
    assert.equal(mock.requests[1].text, mock.requests[0].text);
    for (const to of ["second", "p/other"]) {
      const moved = await replay(id, "--to", to);
      assert.equal(moved.code, 0, moved.stderr);
      assert.match(moved.stdout, /Replayed: first_try \(HTTP 200\)\n {2}1\. p\/other {2}ok[^]*high/);
    }
    assert.match((await replay(id, "--to", "nowhere/m")).stderr, /neither a route .* nor provider\/model/);
    assert.equal(readFileSync(file, "utf8"), before);
  });

  test("keeps a request in Gemini's dialect without the key in its URL, and finds it after a rotation", async (t) => {
    const { file, mock, proxy, captured, replay } = await start(t, true);
    mock.models.m = refuse(503);
    const body = { contents: [{ parts: [{ text: "Hello" }] }] };
    const id = await captured(
      await proxy.post(`/v1beta/models/triage:streamGenerateContent?key=${KEY}&alt=sse`, body),
    );
    assert.doesNotMatch(readFileSync(file, "utf8"), /test-key/);
    appendFileSync(file, `{"id":"${id}","half a li`);
    renameSync(file, file.replace(".jsonl", ".1.jsonl"));
    writeFileSync(file, "");
    mock.models.m = answer("Back again");
    const { code, stdout, stderr } = await replay(id);
    assert.equal(code, 0, stderr);
    assert.match(stdout, /data: .*"text":"Back again"/);
  });

  test("says why it cannot: the request was not kept, or the id is unknown", async (t) => {
    const { file, mock, fail, replay } = await start(t, false);
    const id = await fail();
    assert.doesNotMatch(readFileSync(file, "utf8"), /PRIVATE/);
    assert.match((await replay(id)).stderr, /capture\.requests/);
    assert.match((await replay(id.slice(1))).stderr, /has no request/);
    assert.equal(mock.requests.length, 1);
  });

  test("opens a capture file of version 1", async () => {
    const file = join(projectRoot, "tests/e2e/fixtures/capture-v1.jsonl");
    const { code, stdout, stderr } = await runBackstop(["replay", "d3a9dfc91a6c73a", "--file", file]);
    assert.match(
      stdout,
      /1\. p\/m {2}unavailable[^]*2\. p\/m {2}schema_violation {2}cure retry[^]*output: .*medium/,
    );
    assert.deepEqual([code, /request itself was not kept/.test(stderr)], [1, true]);
  });
});
