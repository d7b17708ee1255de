// Traces in a real OTLP receiver, Arize Phoenix.
// Optional: scripts/test-cost-and-traces installs it, and names its Python in PHOENIX_PYTHON.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { chatCompletion, sendJson, startBackstop, startMock, waitFor } from "./support/index.mjs";
import { ask, inTurn, levelFormat, startModels, statusOf } from "./support/operations.mjs";
import { scratchFolder } from "./support/scratch.mjs";

const python = process.env.PHOENIX_PYTHON;

// No setting keeps its gRPC port on loopback, so that server is not started. Nor is its download of a sandbox.
const launcher = `
import phoenix.server.app as app
from phoenix.server.main import main
async def nothing(*arguments): pass
app.GrpcServer.__aenter__ = app.prefetch_wasm_binary_if_needed = nothing
main()`;

async function startPhoenix(t) {
  const placeholder = await startMock(() => {});
  await placeholder.stop();
  const folder = scratchFolder(t).path;
  const env = {
    HOME: folder,
    PHOENIX_WORKING_DIR: folder,
    PHOENIX_HOST: "127.0.0.1",
    PHOENIX_PORT: placeholder.port,
    PHOENIX_TELEMETRY_ENABLED: "false",
    PHOENIX_ALLOW_EXTERNAL_RESOURCES: "false",
    PHOENIX_ALLOWED_SANDBOX_PROVIDERS: "NONE",
    PHOENIX_DISABLE_AGENT_ASSISTANT: "true",
    PHOENIX_ENABLE_MCP_SERVER: "false",
  };
  const child = spawn(python, ["-c", launcher, "serve"], { env, stdio: ["ignore", "ignore", "inherit"] });
  const exited = once(child, "exit");
  t.after(() => child.kill("SIGKILL") && exited);
  const isUp = () => {
    assert.equal(child.exitCode, null, "Phoenix ended");
    return statusOf(`${placeholder.url}/healthz`).catch(() => false);
  };
  await waitFor(isUp, "Phoenix to start", 1_800_000);
  return placeholder.url;
}

test(
  "Phoenix shows a repaired request as one trace under the caller's span",
  { skip: !python && "PHOENIX_PYTHON is not set" },
  async (t) => {
    const endpoint = await startPhoenix(t);
    const say = (text) => (request, response) => sendJson(response, chatCompletion(text));
    const mock = await startModels(
      { mock: inTurn(say('{"level":"medium"}'), say('{"level":"low"}')) },
      { t },
    );
    const config = {
      providers: { p: mock.provider },
      routes: { triage: ["p/mock"] },
      otel: { endpoint, content: true },
    };
    const proxy = await startBackstop(config, { t });
    const [trace, caller] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
    await ask(proxy, "triage", { ...levelFormat, headers: { traceparent: `00-${trace}-${caller}-01` } });

    const stored = async () => {
      const { data } = await (await fetch(`${endpoint}/v1/projects/default/spans`)).json();
      return data.length >= 3 && data;
    };
    const spans = await waitFor(stored, "three spans", 300_000);
    assert.deepEqual(
      spans.map(({ context }) => context.trace_id),
      [trace, trace, trace],
    );
    const server = spans.find((span) => span.parent_id === caller);
    const calls = spans
      .filter((span) => span.parent_id === server.context.span_id)
      .sort((a, b) => a.start_time.localeCompare(b.start_time));
    t.diagnostic(JSON.stringify(calls[0]));
    assert.deepEqual(
      calls.map((span) => span.status_code),
      ["ERROR", "UNSET"],
    );
    assert.match(calls[0].status_message, /schema_violation/);
    // These are Phoenix's own names, so it has understood the attributes.
    for (const { span_kind: kind, attributes } of calls) {
      assert.deepEqual(
        [
          kind,
          attributes["llm.model_name"],
          attributes["llm.token_count.prompt"],
          attributes["llm.token_count.completion"],
        ],
        ["LLM", "mock", 5, 7],
      );
      assert.match(attributes["llm.input_messages.0.message.content"], /^Hello/);
    }
  },
);
