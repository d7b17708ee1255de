// OTLP export, decoded with OpenTelemetry's own protobuf definitions.
import assert from "node:assert/strict";
import { once } from "node:events";
import http from "node:http";
import { createRequire } from "node:module";
import { buffer } from "node:stream/consumers";
import { describe, test } from "node:test";
import { chatCompletion, sendJson, startBackstop, waitFor } from "./support/index.mjs";
import { ask, inTurn, levelFormat, many, refuse, startModels, statsOf } from "./support/operations.mjs";

const { ExportTraceServiceRequest } = createRequire(import.meta.url)(
  "@opentelemetry/otlp-transformer/build/src/generated/root.js",
).opentelemetry.proto.collector.trace.v1;

const hex = (bytes) => Buffer.from(bytes ?? []).toString("hex");
const valueOf = (any) => (any.arrayValue ? any.arrayValue.values.map(valueOf) : Object.values(any)[0]);
const attributesOf = ({ attributes }) =>
  Object.fromEntries(attributes.map(({ key, value }) => [key, valueOf(value)]));

/** `status` gives each export's HTTP status, or nothing to leave it unanswered. */
async function startCollector(t, status = () => 200) {
  const collector = { spans: [], exports: [], status };
  const server = http.createServer(async (request, response) => {
    const bytes = await buffer(request);
    collector.exports.push({ url: request.url, headers: request.headers, bytes });
    const code = collector.status();
    if (!code) return;
    response.writeHead(code).end();
    if (code !== 200) return;
    const message = ExportTraceServiceRequest.toObject(ExportTraceServiceRequest.decode(bytes), {
      longs: Number,
      arrays: true,
    });
    for (const { resource, scopeSpans } of message.resourceSpans) {
      collector.resource = attributesOf(resource);
      for (const span of scopeSpans.flatMap(({ spans }) => spans)) {
        const ids = { trace: hex(span.traceId), id: hex(span.spanId), parent: hex(span.parentSpanId) };
        collector.spans.push({ ...span, ...ids, attributes: attributesOf(span) });
      }
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  collector.endpoint = `http://127.0.0.1:${server.address().port}`;
  collector.received = (count) =>
    waitFor(() => collector.spans.length >= count && collector.spans, `${count} spans`);
  return collector;
}

const say = (text) => (request, response) => sendJson(response, chatCompletion(text));
const [TRACE, CALLER] = ["0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"];
const messages = [
  { role: "system", content: "PRIVATE-RULES" },
  { role: "user", content: "PRIVATE-PROMPT" },
];

async function start(t, otel = {}, status) {
  const collector = await startCollector(t, status);
  const repaired = inTurn(say('{"level":"PRIVATE-OUTPUT"}'), say('{"level":"low"}'));
  const mock = await startModels({ repaired, down: refuse(503, "PRIVATE-ERROR") }, { t });
  const config = {
    providers: { p: mock.provider },
    routes: { triage: ["p/repaired"], down: { chain: ["p/down"], attempts: 1 } },
    prices: { "p/*": { input: 2, output: 8 } },
    otel: { endpoint: collector.endpoint, ...otel },
  };
  return { collector, mock, config, proxy: await startBackstop(config, { t }) };
}

describe("traces", () => {
  test("a repaired request is one trace under the caller's span, without content", async (t) => {
    const { collector, mock, proxy } = await start(t, { headers: { authorization: "Basic c2VjcmV0" } });
    const headers = { traceparent: `00-${TRACE}-${CALLER}-01` };
    const reply = await ask(proxy, "triage", { ...levelFormat, messages, headers });
    const [server, first, second] = await collector.received(3);

    assert.deepEqual(
      [server.trace, server.parent, server.kind, server.status],
      [TRACE, CALLER, 2, undefined],
    );
    assert.equal(server.attributes["backstop.request_id"], reply.headers.get("x-backstop-request-id"));
    assert.equal(server.attributes["backstop.outcome"], "repaired");
    assert.equal(server.attributes["gen_ai.usage.input_tokens"], undefined);
    for (const [index, span] of [first, second].entries()) {
      assert.deepEqual(
        [span.trace, span.parent, span.kind, span.name],
        [TRACE, server.id, 3, "chat repaired"],
      );
      assert.equal(mock.requests[index].headers.traceparent, `00-${TRACE}-${span.id}-01`);
      assert.ok(
        span.startTimeUnixNano >= server.startTimeUnixNano && span.endTimeUnixNano <= server.endTimeUnixNano,
      );
      assert.equal(span.attributes["gen_ai.request.model"], "repaired");
      assert.equal(span.attributes["gen_ai.provider.name"], "openai");
      assert.equal(span.attributes["gen_ai.usage.output_tokens"], 7);
      assert.deepEqual(span.attributes["gen_ai.response.finish_reasons"], ["stop"]);
      assert.equal(span.attributes["backstop.cost_usd"], 0.000066);
    }
    assert.ok(Math.abs(server.endTimeUnixNano / 1e6 - Date.now()) < 60_000);
    assert.deepEqual([first.status.code, first.attributes["error.type"]], [2, "schema_violation"]);
    assert.deepEqual([second.status, second.attributes["backstop.cure"]], [undefined, "repair"]);

    await ask(proxy, "down", { messages });
    const failed = (await collector.received(5))[3];
    assert.deepEqual([failed.parent, failed.attributes["error.type"]], ["", "unavailable"]);
    assert.equal((await (await fetch(`${proxy.url}/stats/requests/${failed.trace}`)).json()).route, "down");
    assert.equal(collector.resource["service.name"], "backstop");
    for (const { url, headers: sent, bytes } of collector.exports) {
      assert.deepEqual(
        [url, sent["content-type"], sent.authorization],
        ["/v1/traces", "application/x-protobuf", "Basic c2VjcmV0"],
      );
      assert.ok(!bytes.includes("PRIVATE"));
    }
  });

  test("`content` adds prompts and outputs, but no key", async (t) => {
    const { collector, proxy } = await start(t, { content: true });
    await ask(proxy, "triage", {
      ...levelFormat,
      messages: [...messages, { role: "assistant", content: "provider-test-key" }, messages[1]],
    });
    const [, first] = await collector.received(3);
    const text = (role, content) => ({ role, parts: [{ type: "text", content }] });
    assert.deepEqual(JSON.parse(first.attributes["gen_ai.input.messages"]), [
      text("system", "PRIVATE-RULES"),
      text("user", "PRIVATE-PROMPT"),
      text("assistant", "[redacted]"),
      text("user", "PRIVATE-PROMPT"),
    ]);
    assert.deepEqual(JSON.parse(first.attributes["gen_ai.output.messages"]), [
      { ...text("assistant", '{"level":"PRIVATE-OUTPUT"}'), finish_reason: "stop" },
    ]);
  });

  test("a trace that the caller does not sample is passed on, and a broken traceparent starts a new one", async (t) => {
    const { collector, mock, proxy } = await start(t);
    const unsampled = `00-${TRACE}-${CALLER}-00`;
    await ask(proxy, "p/m", { headers: { traceparent: unsampled } });
    assert.equal(mock.requests[0].headers.traceparent, unsampled);
    const broken = [
      "nonsense",
      `00-${"0".repeat(32)}-${CALLER}-01`,
      `00-${TRACE}-${"z".repeat(16)}-01`,
      `00-${TRACE}-${CALLER}-0`,
    ];
    for (const traceparent of broken) await ask(proxy, "p/m", { headers: { traceparent } });
    const spans = await collector.received(2 * broken.length);
    assert.ok(spans.every(({ trace }) => trace !== TRACE && /^(?!0+$)[0-9a-f]{32}$/.test(trace)));
    assert.equal(new Set(spans.map(({ trace }) => trace)).size, broken.length);
  });

  test("OpenTelemetry's variables turn it on, and the last spans leave at the exit", async (t) => {
    const collector = await startCollector(t);
    const mock = await startModels({}, { t });
    const env = { OTEL_EXPORTER_OTLP_ENDPOINT: collector.endpoint, OTEL_SERVICE_NAME: "edge" };
    const proxy = await startBackstop({ providers: { p: mock.provider } }, { t, env });
    await ask(proxy, "p/m");
    await proxy.stop();
    await collector.received(2);
    assert.equal(collector.resource["service.name"], "edge");
  });

  test("a busy collector is tried again, and a refusal is logged and counted", async (t) => {
    const statuses = [503, 200];
    const { collector, proxy } = await start(t, {}, () => statuses.shift() ?? 401);
    await ask(proxy, "p/m");
    await collector.received(2);
    await ask(proxy, "p/m");
    assert.match((await proxy.waitForLog(({ event }) => event === "otel_failed")).message, /HTTP 401/);
    await waitFor(async () => (await statsOf(proxy)).spans.dropped === 2);
    assert.deepEqual([(await statsOf(proxy)).spans.exported, collector.exports.length], [2, 3]);
  });

  test("a frozen collector holds up no request, reload or exit, and spans are dropped past the queue", async (t) => {
    const { collector, config, proxy } = await start(t, { content: true }, () => undefined);
    await ask(proxy, "p/m");
    await waitFor(() => collector.exports.length === 1);
    const long = [{ role: "user", content: "word ".repeat(100_000) }];
    const replies = await many(24, 2, () => ask(proxy, "p/m", { messages: long }));
    assert.ok(replies.every(({ status }) => status === 200));
    assert.match(await (await fetch(`${proxy.url}/metrics`)).text(), /^backstop_spans_dropped_total [1-9]/m);
    proxy.writeConfig({ ...config, otel: undefined });
    proxy.signal("SIGHUP");
    await proxy.waitForLog(({ event }) => event === "reloaded");
    await proxy.stop();
  });
});
