// Past each limit there is a quick, clear refusal, and the next caller is served.
import assert from "node:assert/strict";
import { test } from "node:test";
import { gzipSync } from "node:zlib";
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
import { chunked, connect, exchange, requestText } from "./support/raw.mjs";

const megabyte = 1024 * 1024;
const sanitized = hasSanitizer();
// A cap on data, not on addresses, of which each thread's allocator reserves many that it never uses.
const capped = (megabytes) => ({ wrap: sanitized ? [] : ["prlimit", `--data=${megabytes * megabyte}`] });

const bodyOf = (size) => chatBody("x".repeat(size - chatBody("").length));
const headFor = (length, headers) => requestText(chatPath, "", { "content-length": length, ...headers });
const brief = (_, response) => sendJson(response, chatCompletion("Hi"));

/** Gzip members follow one another, so this is quick to make. */
const inflatingTo = (megabytes, text = " ") =>
  Buffer.concat(Array(megabytes).fill(gzipSync(Buffer.alloc(megabyte, text))));

function assertRefused(reply, status, cause) {
  assert.equal(reply.status, status, reply.text.slice(0, 300));
  assert.match(JSON.parse(reply.text).error.message, cause);
}

async function assertServes(proxy, mock) {
  mock.handler = echo;
  await waitFor(async () => (await proxy.post(chatPath, chatBody("Hello"))).ok, "the proxy to serve again");
}

test("body: exactly the limit passes, and a byte more does not, however it is sent", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { body: "64KB" } }, capped(128));
  const [fits, over] = [bodyOf(65536), bodyOf(65537)];
  const inChunks = { "content-length": null, "transfer-encoding": "chunked" };
  const bomb = inflatingTo(1024);
  assert.equal((await exchange(proxy, requestText(chatPath, fits))).status, 200);
  assert.equal((await exchange(proxy, requestText(chatPath, chunked([fits]), inChunks))).status, 200);
  for (const parts of [
    [requestText(chatPath, over)],
    [requestText(chatPath, chunked([fits, " "]), inChunks)],
    [headFor(2 ** 50)],
    [headFor(gzipSync(over).length, { "content-encoding": "gzip" }), gzipSync(over)],
    [
      requestText(chatPath, "", { ...inChunks, "content-encoding": "gzip" }),
      `${bomb.length.toString(16)}\r\n`,
      bomb,
    ],
  ]) {
    assertRefused(await exchange(proxy, ...parts), 413, /larger than the limit of 65536 bytes/);
  }
  // A client that sends all before it reads must still get to read the refusal.
  const anthropic = await proxy.post("/v1/messages", bodyOf(20 * megabyte));
  assert.deepEqual([anthropic.status, (await anthropic.json()).type], [413, "error"]);
  assert.equal(mock.requests.length, 2);
});

test("body: the default takes 60 MB under a memory cap", async (t) => {
  const { proxy, mock } = await startEcho(t, {}, capped(768));
  mock.handler = brief;
  const body = bodyOf((sanitized ? 20 : 60) * megabyte);
  assert.equal(answerIn((await exchange(proxy, requestText(chatPath, body))).text), "Hi");
  assert.equal(mock.requests[0].body.messages[0].content, JSON.parse(body).messages[0].content);
  assertRefused(await exchange(proxy, headFor(64 * megabyte + 1)), 413, /limit/);
});

test("body: one made of millions of tiny values does not end the process", async (t) => {
  const { proxy, mock } = await startEcho(t, {}, capped(768));
  const body = chatBody("Hello", { padding: [] }).replace(
    "[]",
    `[${"0,".repeat((sanitized ? 8 : 31) * megabyte)}0]`,
  );
  const reply = await exchange(proxy, requestText(chatPath, body));
  assert.ok([400, 413].includes(reply.status), `${reply.status} ${reply.text.slice(0, 200)}`);
  assert.match(reply.text, /values/);
  await assertServes(proxy, mock);
});

test("body: lengths that are only claimed take no memory", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { bytes_in_flight: "1GB", drain: 0 } }, capped(256));
  for (let count = 0; count < 100; count++) {
    const caller = (await connect(proxy, { t })).send(headFor(60 * megabyte, { expect: "100-continue" }));
    assert.equal((await caller.reply()).status, 100);
    caller.send("{");
  }
  await assertServes(proxy, mock);
});

test("headers", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { headers: "8KB" } }, capped(128));
  const body = chatBody("Hello");
  assert.equal(
    (await exchange(proxy, requestText(chatPath, body, { cookie: "x".repeat(8000) }))).status,
    200,
  );
  const many = Object.fromEntries(Array.from({ length: 2000 }, (_, index) => [`h${index}`, ""]));
  for (const text of [
    requestText(chatPath, body, { cookie: "x".repeat(8200) }),
    requestText(chatPath, body, many),
    requestText(`${chatPath}?${"x".repeat(megabyte)}`, body),
    "x".repeat(megabyte),
  ]) {
    assertRefused(await exchange(proxy, text), 431, /limit of 8192 bytes/);
  }
  const unending = requestText(chatPath, `1;${"x".repeat(megabyte)}`, {
    "content-length": null,
    "transfer-encoding": "chunked",
  });
  assertRefused(await exchange(proxy, unending), 400, /too long/);
  assert.equal(mock.requests.length, 1);
});

test("nesting", async (t) => {
  for (const [limits, depth] of [
    [{}, 256],
    [{ nesting: 1000 }, 1000],
  ]) {
    const { proxy, mock } = await startEcho(t, { limits }, capped(256));
    const nested = (levels) =>
      requestText(
        chatPath,
        chatBody("Hello", { deep: [] }).replace("[]", "[".repeat(levels) + "]".repeat(levels)),
      );
    assert.equal((await exchange(proxy, nested(depth - 2))).status, 200);
    for (const levels of [depth + 1, 1_000_000])
      assertRefused(await exchange(proxy, nested(levels)), 400, /nest|deep/);
    assert.equal(mock.requests.length, 1);
  }
});

/** Writes `piece` for as long as anyone reads, and counts the bytes in `sent`. */
function pour(response, piece, sent = { bytes: 0 }) {
  const more = () => {
    while (!response.destroyed) {
      const text = typeof piece === "function" ? piece() : piece;
      sent.bytes += text.length;
      if (!response.write(text)) return;
    }
  };
  response.on("drain", more);
  more();
}

test("reply and event: a provider that never stops is cut off", async (t) => {
  const config = {
    defaults: { attempts: 1, breaker: "off", loop_detection: false },
    limits: { reply: "4MB", event: "256KB" },
  };
  const { proxy, mock } = await startEcho(t, config, capped(128));
  const json = { "content-type": "application/json" };
  const events = { "content-type": "text/event-stream" };
  const filler = "x".repeat(65536);
  for (const [status, headers, start, piece, cause] of [
    [200, json, '{"a":"', filler, /limit of 4194304 bytes/],
    [200, { ...json, "content-encoding": "gzip" }, "", inflatingTo(64), /limit of 4194304 bytes/],
    [200, events, "data: ", filler, /event.*limit/],
    [200, events, "", `data: ${filler}\n`, /event.*limit/],
    [200, events, "", sse(chatChunk({ content: filler })), /limit of 4194304 bytes/],
    [500, json, "", filler, /unavailable/],
  ]) {
    mock.handler = (_, response) => {
      response.writeHead(status, headers).write(start);
      pour(response, piece);
    };
    assertRefused(await exchange(proxy, requestText(chatPath, chatBody("Hello"))), 502, cause);
    await waitFor(() => mock.requests.at(-1).closed);
  }
  await assertServes(proxy, mock);
});

test("connections", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { connections: 4 } });
  const request = requestText(chatPath, chatBody("Hello"));
  const callers = [];
  for (let count = 0; count < 4; count++) {
    callers.push(await connect(proxy, { t }));
    assert.equal((await callers[count].send(request).reply()).status, 200);
  }
  assertRefused(await exchange(proxy, request), 503, /connections than the limit of 4/);
  assert.equal((await callers[0].send(request).reply()).status, 200);
  callers[1].socket.destroy();
  await assertServes(proxy, mock);
});

test("bytes in flight: uploads past the limit are refused until the others are over", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { bytes_in_flight: "16MB" } }, capped(256));
  let release;
  const released = new Promise((resolve) => (release = resolve));
  mock.handler = (request, response) => released.then(() => brief(request, response));
  const request = Buffer.from(requestText(chatPath, bodyOf(5 * megabyte)));
  const replies = [];
  const all = Promise.all(
    Array.from({ length: 60 }, async () => replies.push(await exchange(proxy, request))),
  );
  await waitFor(() => replies.length + mock.requests.length === 60);
  assert.ok(mock.requests.length >= 1 && mock.requests.length <= 3, `${mock.requests.length} got through`);
  for (const reply of replies) assertRefused(reply, 503, /in flight/);
  release();
  await all;
  assert.equal(replies.filter(({ status }) => status === 200).length, mock.requests.length);
  for (let count = 0; count < 4; count++) assert.equal((await exchange(proxy, request)).status, 200);
});

for (const cap of ["as", "data"]) {
  test(`bytes in flight: the default follows a cap on memory (${cap})`, { skip: sanitized }, async (t) => {
    const wrap = ["prlimit", `--${cap}=${600 * megabyte}`];
    const { proxy, mock } = await startEcho(t, {}, { wrap });
    let release;
    const released = new Promise((resolve) => (release = resolve));
    mock.handler = (request, response) => released.then(() => brief(request, response));
    const request = Buffer.from(requestText(chatPath, bodyOf(16 * megabyte)));
    const replies = [];
    const uploads = Array.from({ length: 30 }, async () => replies.push(await exchange(proxy, request)));
    await waitFor(() => replies.length + mock.requests.length === uploads.length);
    for (const reply of replies) assertRefused(reply, 503, /in flight.*62914560 bytes/);
    release();
    await Promise.all(uploads);
    assert.ok(replies.some(({ status }) => status === 200));

    assertRefused(await exchange(proxy, headFor(61 * megabyte)), 413, /62914560 bytes/);
    await proxy.waitForLog(({ event }) => event === "body_limit_lowered");
  });
}

test("a tight ulimit -v gets fewer threads, and a large body fits", { skip: sanitized }, async (t) => {
  const { proxy, mock } = await startEcho(
    t,
    { threads: undefined },
    { wrap: ["prlimit", `--as=${300 * megabyte}`] },
  );
  mock.handler = brief;
  for (let count = 0; count < 2; count++)
    assert.equal((await exchange(proxy, requestText(chatPath, bodyOf(16 * megabyte)))).status, 200);
});

test("bytes in flight: replies that are held count too, and those that are relayed do not", async (t) => {
  const config = { limits: { bytes_in_flight: "8MB" }, defaults: { loop_detection: false } };
  const { proxy, mock } = await startEcho(t, config, capped(256));
  // These never end, so only one can stay.
  mock.handler = (_, response) => response.writeHead(200).write(`{"a":"${"x".repeat(5 * megabyte)}`);
  const callers = await Promise.all(Array.from({ length: 6 }, () => connect(proxy, { t })));
  for (const caller of callers) caller.send(requestText(chatPath, chatBody("Hello")));
  const refused = () => callers.filter(({ received }) => received !== "");
  await waitFor(() => refused().length >= callers.length - 1);
  assertRefused(await refused()[0].reply(), 503, /in flight/);
  assert.equal(mock.requests.length, callers.length);
  for (const caller of callers) caller.socket.destroy();

  const piece = "x".repeat(64 * 1024);
  mock.handler = (_, response) => {
    beginStream(response);
    response.end(sse(chatChunk({ content: piece })).repeat(200) + sse(chatChunk({}, "stop")) + sse("[DONE]"));
  };
  assert.equal((await say(proxy, "Hello", { stream: true })).length, 200 * piece.length);
});

test("bytes in flight: the parsed form of a body counts too", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { bytes_in_flight: "64MB", drain: 0 } }, capped(384));
  mock.handler = () => {};
  const body = chatBody("Hello", { tokens: Array(500_000).fill(0) });
  const callers = await Promise.all(Array.from({ length: 40 }, () => connect(proxy, { t })));
  for (const caller of callers) caller.send(requestText(chatPath, body));
  const refused = () => callers.filter(({ received }) => received !== "");
  await waitFor(() => refused().length + mock.requests.length === callers.length);
  assert.ok(mock.requests.length >= 1 && mock.requests.length <= 5, `${mock.requests.length} got through`);
  assertRefused(await refused()[0].reply(), 503, /in flight/);
});

test("slow senders and idle connections are let go, and a slow provider is not held against the caller", async (t) => {
  const { proxy, mock } = await startEcho(t, { limits: { slow_client: "1s", idle_connection: "1s" } });
  mock.handler = (request, response) => sleep(1500).then(() => echo(request, response));
  const [silent, dripping, stalled, patient] = await Promise.all(
    [1, 2, 3, 4].map(() => connect(proxy, { t })),
  );
  dripping.send(`POST ${chatPath} HTTP/1.1\r\nx: `);
  const drip = setInterval(() => dripping.send("x"), 100);
  t.after(() => clearInterval(drip));
  stalled.send(headFor(100), "{");
  patient.send(requestText(chatPath, chatBody("Hello")));

  assert.equal(await silent.end(), "");
  assertRefused(await dripping.reply(), 408, /limit of 1s/);
  assertRefused(await stalled.reply(), 408, /limit of 1s/);
  assert.equal(answerIn((await patient.reply()).text), "Hello");
  assert.equal(await patient.end(), "");
});

test("a body that comes a byte at a time is let go too", async (t) => {
  const { proxy } = await startEcho(t, { limits: { slow_client: "1s" } });
  const caller = (await connect(proxy, { t })).send(headFor(megabyte));
  const drip = setInterval(() => caller.send(" "), 100);
  t.after(() => clearInterval(drip));
  assertRefused(await caller.reply(), 408, /limit of 1s/);
});

test("a caller that stops reading slows the provider, and is let go in the end", async (t) => {
  const config = { defaults: { loop_detection: false }, limits: { slow_client: "1s" } };
  const { proxy, mock } = await startEcho(t, config, capped(128));
  const sent = { bytes: 0 };
  mock.handler = async (_, response) => {
    await beginStream(response);
    pour(response, sse(chatChunk({ content: "x".repeat(8000) })), sent);
  };
  const caller = await connect(proxy, { t });
  caller.send(requestText(chatPath, chatBody("Hello", { stream: true }))).socket.pause();
  await waitFor(() => mock.requests[0]?.closed);
  assert.ok(sent.bytes < 64 * megabyte, `the provider got rid of ${sent.bytes} bytes`);
  await assertServes(proxy, mock);
});

test("running out of descriptors does not end the server", async (t) => {
  const limit = 48;
  const { proxy, mock } = await startEcho(
    t,
    { defaults: { backoff: 0 }, limits: { connections: 1000 } },
    { wrap: ["prlimit", `--nofile=${limit}`] },
  );
  const early = await connect(proxy, { t });
  const health = requestText("/healthz", "", {}, { method: "GET" });
  await early.send(health).reply();
  const crowd = await Promise.all(Array.from({ length: 2 * limit }, () => connect(proxy, { t })));
  await waitFor(() => descriptorsOf(proxy) >= limit);

  assert.equal((await early.send(health).reply()).status, 200);
  assertRefused(await early.send(requestText(chatPath, chatBody("Hello"))).reply(), 503, /open files/);
  const last = crowd.pop().send(requestText(chatPath, chatBody("Hello")));
  for (const caller of crowd) caller.socket.destroy();
  assert.ok([200, 503].includes((await last.reply()).status));
  await assertServes(proxy, mock);
});

test("a log that nobody reads, or whose reader has gone, stalls no request", async (t) => {
  const { proxy, mock } = await startEcho(t, {}, capped(256));
  proxy.child.stdout.pause();
  // Far more lines than the pipe and its reader hold.
  const count = 4000;
  const caller = await connect(proxy, { t });
  caller.send(requestText(chatPath, "{").repeat(count));
  for (let index = 0; index < count; index++) assert.equal((await caller.reply()).status, 400);
  assert.equal(await say(proxy, "blocked"), "blocked");
  assert.ok(proxy.lines.length < count / 2, "the pipe was not blocked");
  if (!sanitized) assert.ok(megabytesOf(proxy) < 100);

  proxy.child.stdout.resume();
  await proxy.logOf((await proxy.post(chatPath, chatBody("flowing"))).headers);
  assert.equal(proxy.log.length, proxy.lines.length, "a line was torn");
  proxy.child.stdout.destroy();
  for (let index = 0; index < 3; index++) await sleep(50).then(() => assertServes(proxy, mock));
});

test("SIGTERM ends the process although the log is blocked", async (t) => {
  const { proxy } = await startEcho(t);
  proxy.child.stdout.pause();
  const caller = await connect(proxy, { t });
  caller.send(requestText(chatPath, "{").repeat(3000));
  for (let index = 0; index < 3000; index++) await caller.reply();
  proxy.signal("SIGTERM");
  await waitFor(() => proxy.child.exitCode !== null, "the process to end").finally(() =>
    proxy.child.stdout.resume(),
  );
});
