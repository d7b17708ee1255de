// When memory, descriptors or time run out, single requests fail and the process goes on.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import {
  answerIn,
  chatBody,
  chatPath,
  descriptorsOf,
  echo,
  hasSanitizer,
  megabytesOf,
  say,
  startEcho,
} from "./support/echo.mjs";
import { beginStream, chatChunk, chatCompletion, sendJson, sleep, sse, waitFor } from "./support/index.mjs";
import { connect, exchange, requestText } from "./support/raw.mjs";

const megabyte = 1024 * 1024;
const sanitized = hasSanitizer();
const hello = requestText(chatPath, chatBody("Hello"));
const probe = (path) => requestText(path, "", {}, { method: "GET" });
const many = (count, make) => Promise.all(Array.from({ length: count }, make));

/** The provider answers nobody until the function that this gives is called. */
function holdReplies(mock) {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  mock.handler = (_, response) => released.then(() => sendJson(response, chatCompletion("Hi")));
  return release;
}

test("connections follow the descriptor limit, and probes are answered past it", async (t) => {
  const { proxy, mock } = await startEcho(t, {}, { wrap: ["prlimit", "--nofile=128"] });
  const release = holdReplies(mock);
  const replies = [];
  for (let count = 1; count <= 32; count++) {
    replies.push(exchange(proxy, hello));
    await waitFor(() => mock.requests.length === count);
  }
  const refused = await exchange(proxy, hello);
  assert.deepEqual([refused.status, refused.headers.get("retry-after")], [503, "1"]);
  assert.match(refused.text, /limit of 32/);
  for (const path of ["/healthz", "/readyz", "/metrics"])
    assert.equal((await exchange(proxy, probe(path))).status, 200);
  release();
  for (const reply of await Promise.all(replies)) assert.equal(reply.status, 200);
});

test("a probe is answered when every descriptor is in use", async (t) => {
  const { proxy } = await startEcho(
    t,
    { limits: { connections: 1000 } },
    { wrap: ["prlimit", "--nofile=64"] },
  );
  while (descriptorsOf(proxy) < 64) await (await connect(proxy, { t })).send(probe("/healthz")).reply();
  for (let count = 0; count < 20; count++)
    assert.equal((await exchange(proxy, probe("/healthz"))).status, 200);
  assert.equal((await exchange(proxy, hello)).status, 503);
});

test("an allocation that fails ends one request", { skip: sanitized }, async (t) => {
  const limits = { bytes_in_flight: "100GB" };
  const { proxy, mock } = await startEcho(t, { limits }, { wrap: ["prlimit", `--data=${320 * megabyte}`] });
  const release = holdReplies(mock);
  const large = Buffer.from(requestText(chatPath, chatBody("x".repeat(20 * megabyte))));
  const replies = [];
  const pending = [];
  while (replies.length === 0) {
    pending.push(exchange(proxy, large).then((reply) => replies.push(reply)));
    await waitFor(() => replies.length + mock.requests.length >= pending.length);
  }
  assert.equal(replies[0].status, 503);
  assert.match(replies[0].text, /out of memory/);
  release();
  await Promise.all(pending);
  assert.ok(pending.length > 1);
  assert.equal(replies.filter(({ status }) => status === 200).length, pending.length - 1);
  mock.handler = echo;
  assert.equal(await say(proxy, "again"), "again");
});

test("memory goes back after a burst", { skip: sanitized }, async (t) => {
  const { proxy, mock } = await startEcho(t);
  const release = holdReplies(mock);
  const large = Buffer.from(requestText(chatPath, chatBody("x".repeat(megabyte))));
  const replies = many(100, () => exchange(proxy, large));
  await waitFor(() => mock.requests.length === 100);
  const busy = megabytesOf(proxy);
  release();
  await replies;
  await waitFor(() => megabytesOf(proxy) < busy - 80, "the memory to go back");
});

test("requests that the drain cuts off get a 503 and a log line", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { drain: "200ms" } });
  holdReplies(mock);
  const replies = many(6, () => exchange(proxy, hello));
  await waitFor(() => mock.requests.length === 6);
  await proxy.stop();
  for (const reply of await replies)
    assert.deepEqual([reply.status, reply.headers.get("retry-after")], [503, "1"]);
  assert.equal(proxy.log.filter(({ event, status }) => event === "request" && status === 503).length, 6);
});

test("a paused process reads what is waiting before it calls a stream stalled", async (t) => {
  const { proxy, mock } = await startEcho(t, { threads: 1, defaults: { timeouts: { idle: "1s" } } });
  const streams = [];
  mock.handler = (_, response) => streams.push(response);
  const count = 300; // more than one turn of the event loop reads
  const request = requestText(chatPath, chatBody("Hello", { stream: true }));
  const callers = await many(count, async () => (await connect(proxy, { t })).send(request));
  await waitFor(() => streams.length === count);
  for (const response of streams) {
    beginStream(response);
    response.write(sse(chatChunk({ content: "one " })));
  }
  await waitFor(() => callers.every(({ received }) => received.includes("one ")));
  proxy.signal("SIGSTOP");
  await sleep(1100);
  const ending = sse(chatChunk({ content: "two" }, "stop")) + sse("[DONE]");
  await Promise.all(streams.map((response) => new Promise((sent) => response.end(ending, sent))));
  proxy.signal("SIGCONT");
  for (const caller of callers) assert.equal(answerIn((await caller.reply()).text), "one two");
});

test("a silent call to a provider is kept alive by TCP", async (t) => {
  const { proxy, mock } = await startEcho(t);
  await say(proxy, "Hello");
  const port = mock.port.toString(16).toUpperCase().padStart(4, "0");
  const keepAliveTimer = new RegExp(` 0100007F:${port} 01 \\S+ 02:`);
  await waitFor(() => keepAliveTimer.test(readFileSync(`/proc/${proxy.pid}/net/tcp`, "utf8")));
});
