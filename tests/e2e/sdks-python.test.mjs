// The Python SDKs against every provider API. Optional: scripts/test-python-sdks installs them, and names their
// Python in BACKSTOP_PYTHON.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { checkKeepAlives, declareScenarios } from "./sdks/scenarios.mjs";

const python = process.env.BACKSTOP_PYTHON;
const options = { skip: !python && "BACKSTOP_PYTHON is not set" };
const script = fileURLToPath(new URL("sdks/caller.py", import.meta.url));

const connector = (sdk) => (url) => {
  const child = spawn(python, [script, sdk, url], { stdio: ["pipe", "pipe", "inherit"], env: {} });
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const ask = async ({ model, stream = false, schema, useTool }) => {
    child.stdin.write(`${JSON.stringify({ model, stream, structured: !!schema, tools: !!useTool })}\n`);
    const { value } = await lines.next();
    assert.ok(value, "Python ended");
    const answer = JSON.parse(value);
    if (answer.error) throw new Error(answer.error);
    return answer;
  };
  return Object.assign(ask, { close: () => child.stdin.end() });
};

const sdks = ["chat", "responses", "anthropic", "google"];
for (const sdk of sdks) describe(`Python, ${sdk}`, options, () => declareScenarios(connector(sdk)));
test("every Python SDK accepts keep-alives, and a failure after them", options, (t) =>
  checkKeepAlives(t, sdks.map(connector)),
);
