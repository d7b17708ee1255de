// HTTP as callers and providers really speak it.
import assert from "node:assert/strict";
import { networkInterfaces } from "node:os";
import { test } from "node:test";
import { constants, createGzip, deflateSync, gzipSync } from "node:zlib";
import { answerIn, chatBody, chatPath, echo, say, startEcho } from "./support/echo.mjs";
import { beginStream, chatChunk, chatCompletion, sleep, sse, waitFor } from "./support/index.mjs";
import { chunked, connect, exchange, requestText } from "./support/raw.mjs";

const inChunks = { "content-length": null, "transfer-encoding": "chunked" };
const chat = (content, more, ...rest) => requestText(chatPath, chatBody(content, more), ...rest);
const answerOf = async (reply) => answerIn((await reply).text);
const headFor = (bytes, headers) => requestText(chatPath, "", { "content-length": bytes.length, ...headers });

test("a chunked body is read wherever it is cut, with extensions and trailers", async (t) => {
  const { proxy, mock } = await startEcho(t);
  const body = chatBody("Grüße");
  const framed = chunked([body.slice(0, 10), body.slice(10)]).replace("a\r\n", "A;name=value\r\n");
  const bytes = Buffer.from(
    requestText(chatPath, `${framed.slice(0, -2)}traceparent: late\r\n\r\n`, inChunks),
  );
  const caller = await connect(proxy, { t });
  for (const byte of bytes) {
    caller.send(Buffer.of(byte));
    await sleep(1);
  }
  assert.equal(await answerOf(caller.reply()), "Grüße");
  assert.equal(await answerOf(caller.send(bytes).reply()), "Grüße");
  assert.equal(
    await answerOf(caller.send(requestText(chatPath, chunked([...chatBody("x")]), inChunks)).reply()),
    "x",
  );
  assert.equal(mock.requests[0].headers.traceparent, undefined);
});

test("Expect: 100-continue gets a go-ahead, or the refusal before the body is sent", async (t) => {
  const { proxy } = await startEcho(t, { limits: { body: "1KB" } });
  const caller = await connect(proxy, { t });
  const body = chatBody("Hello");
  assert.equal((await caller.send(headFor(body, { Expect: "100-Continue" })).reply()).status, 100);
  assert.equal(await answerOf(caller.send(body).reply()), "Hello");
  assert.equal(
    (await caller.send(headFor({ length: 2000 }, { expect: "100-continue" })).reply()).status,
    413,
  );
});

test("a compressed request is inflated, and a damaged one is refused", async (t) => {
  const { proxy, mock } = await startEcho(t);
  const text = Array.from({ length: 20_000 }, (_, index) => index).join();
  const body = chatBody(text);
  const send = (bytes, coding) => exchange(proxy, headFor(bytes, { "content-encoding": coding }), bytes);
  const whole = gzipSync(body);
  assert.equal(await answerOf(send(whole, "gzip")), text);
  assert.equal(await answerOf(send(deflateSync(body), "deflate")), text);
  assert.equal(
    await answerOf(send(Buffer.concat([gzipSync(body.slice(0, 9)), gzipSync(body.slice(9))]), "GZIP")),
    text,
  );
  assert.equal(mock.requests[0].headers["content-encoding"], undefined);

  for (const [bytes, coding, status, cause] of [
    [whole.subarray(0, -4), "gzip", 400, /cut off/],
    [Buffer.concat([whole.subarray(0, -8), Buffer.alloc(8)]), "gzip", 400, /corrupt/],
    [Buffer.from(body), "gzip", 400, /corrupt/],
    [whole, "br", 415, /gzip/],
  ]) {
    const reply = await send(bytes, coding);
    assert.equal(reply.status, status);
    assert.match(JSON.parse(reply.text).error.message, cause);
  }
  assert.equal(mock.requests.length, 3);
});

test("a provider's compressed stream is relayed as it comes", async (t) => {
  const { proxy, mock } = await startEcho(t);
  const caller = await connect(proxy, { t });
  mock.handler = async (_, response) => {
    const gzip = createGzip({ flush: constants.Z_SYNC_FLUSH });
    gzip.pipe(response.writeHead(200, { "content-type": "text/event-stream", "content-encoding": "gzip" }));
    gzip.write(sse(chatChunk({ content: "early" })));
    await waitFor(() => caller.received.includes("early"));
    gzip.end(sse(chatChunk({ content: " late" }, "stop")) + sse("[DONE]"));
  };
  const reply = await caller.send(chat("Hello", { stream: true })).reply();
  assert.equal(answerIn(reply.text), "early late");
  assert.equal(reply.headers.get("content-encoding"), null);
});

test("a provider's reply is read in any framing, and a broken one is never a success", async (t) => {
  const { proxy, mock } = await startEcho(t, { defaults: { attempts: 1, breaker: "off" } });
  const body = JSON.stringify(chatCompletion("Hi"));
  const gzipped = gzipSync(body).toString("latin1");
  const ok = "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\nconnection: close\r\n";
  const sized = `content-length: ${body.length}\r\n`;
  const inGzip = (bytes) => `${ok}content-encoding: gzip\r\ncontent-length: ${bytes.length}\r\n\r\n${bytes}`;
  for (const [bytes, status] of [
    [`${ok}\r\n${body}`, 200],
    [`HTTP/1.0 200 OK\r\n\r\n${body}`, 200],
    [`${ok.replace(" OK", " ")}${sized}\r\n${body}`, 200],
    [`HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nlink: x\r\n\r\n${ok}${sized}\r\n${body}`, 200],
    [`${ok}transfer-encoding: chunked\r\n\r\n${chunked([...body]).slice(0, -2)}trailer: x\r\n\r\n`, 200],
    [inGzip(gzipped), 200],
    [inGzip(gzipped.slice(0, -4)), 502],
    [`${ok}content-length: ${body.length + 1}\r\n\r\n${body}`, 502],
    [`${ok}transfer-encoding: chunked\r\n\r\n${chunked([body]).slice(0, -5)}`, 502],
    [`${ok}${sized}transfer-encoding: chunked\r\n\r\n${chunked([body])}`, 502],
    [`${ok}\r\n${body.slice(0, -1)}`, 502],
    [body, 502],
  ]) {
    mock.handler = (_, response) => response.socket.end(bytes, "latin1");
    const reply = await proxy.post(chatPath, chatBody("Hello"));
    const text = await reply.text();
    assert.equal(reply.status, status, `${bytes}\n${text}`);
    if (status === 200) assert.equal(text, body);
  }
});

test("bytes that a provider sends after its reply never answer another caller", async (t) => {
  const { proxy, mock } = await startEcho(t, { threads: 1 });
  const raw = (text) => {
    const body = JSON.stringify(chatCompletion(text));
    return `HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: ${body.length}\r\n\r\n${body}`;
  };
  mock.handler = (request, response) =>
    request.index === 0 ? response.socket.write(raw("first") + raw("stray")) : echo(request, response);
  assert.equal(await say(proxy, "first"), "first");
  assert.equal(await say(proxy, "second"), "second");
});

test("pipelined requests are answered in order", async (t) => {
  const { proxy } = await startEcho(t);
  const texts = Array.from({ length: 60 }, (_, index) =>
    `${index} `.padEnd(index % 20 === 5 ? 100_000 : 9, "x"),
  );
  const health = requestText("/healthz", "", {}, { method: "GET" });
  const caller = await connect(proxy, { t });
  const more = (index) => ({ stream: index % 2 === 0 });
  caller.send(texts.map((text, index) => `${chat(text, more(index))}\r\n${health}`).join(""));
  caller.socket.end();
  for (const text of texts) {
    assert.equal(await answerOf(caller.reply()), text);
    assert.equal((await caller.reply()).text, "ok\n");
  }
  assert.equal(await caller.end(), "");
});

test("a request may name its whole URL", async (t) => {
  const { proxy } = await startEcho(t);
  assert.equal(
    await answerOf(exchange(proxy, requestText(proxy.url + chatPath, chatBody("Hello")))),
    "Hello",
  );
});

test("HTTP/1.0 gets no chunks, and keeps its connection only if it asks", async (t) => {
  const { proxy } = await startEcho(t);
  const old = { version: "1.0" };
  const caller = await connect(proxy, { t });
  const kept = await caller.send(chat("one", {}, { connection: "keep-alive" }, old)).reply();
  assert.equal(kept.headers.get("connection"), "keep-alive");
  assert.equal(await answerOf(caller.send(chat("two", {}, { host: null }, old)).reply()), "two");
  assert.equal(await caller.end(), "");

  const streamed = await exchange(proxy, chat("three", { stream: true }, { connection: "keep-alive" }, old));
  assert.equal(streamed.headers.get("transfer-encoding"), null);
  assert.equal(answerIn(streamed.text), "three");
});

test("a caller that has closed its sending side gets its answer; one that has gone stops the call", async (t) => {
  // A stream without chunks has no byte to spare for a probe, so there a keep-alive finds the hang-up.
  const routes = { "1.0": { chain: "p/m", keep_alive: "200ms" }, 1.1: "p/m" };
  const { proxy, mock } = await startEcho(t, { defaults: { keep_alive: "10m" }, routes });
  mock.handler = (request, response) => sleep(50).then(() => echo(request, response));
  for (const stream of [false, true]) {
    const caller = await connect(proxy, { t });
    caller.socket.end(chat("Hello", { stream }));
    assert.equal(await answerOf(caller.reply()), "Hello");
    assert.equal(await caller.end(), "");
  }

  const late = await connect(proxy, { t });
  mock.handler = async (_, response) => {
    await beginStream(response, [chatChunk({ content: "early" })]);
    await waitFor(() => late.received.includes("early"));
    late.socket.end();
    await sleep(50);
    response.end(sse(chatChunk({ content: " late" }, "stop")) + sse("[DONE]"));
  };
  assert.equal(await answerOf(late.send(chat("Hello", { stream: true })).reply()), "early late");

  mock.handler = ({ body }, response) =>
    body.stream && beginStream(response, [chatChunk({ content: "early" })]);
  for (const [stream, version] of [
    [false, "1.1"],
    [true, "1.1"],
    [false, "1.0"],
    [true, "1.0"],
  ]) {
    const before = mock.requests.length;
    const caller = (await connect(proxy)).send(chat("Hello", { stream, model: version }, {}, { version }));
    await waitFor(() => mock.requests[before] && (!stream || caller.received.includes("early")));
    caller.socket.destroy();
    await waitFor(() => mock.requests[before].closed, `the call to stop (stream ${stream}, HTTP/${version})`);
  }
});

test("HEAD gets the head alone, and the connection goes on", async (t) => {
  const { proxy, mock } = await startEcho(t);
  mock.handler = (request, response) =>
    request.method === "HEAD"
      ? response.writeHead(200, { "content-length": 5 }).end()
      : echo(request, response);
  const caller = await connect(proxy, { t });
  for (const [path, status] of [
    ["/healthz", 200],
    ["/metrics", 200],
    ["/nowhere", 404],
    ["/v1/files/f", 200],
  ]) {
    caller.send(requestText(path, "", { "content-length": null }, { method: "HEAD" }));
    assert.equal((await caller.reply({ bodiless: true })).status, status);
  }
  assert.equal(await answerOf(caller.send(chat("Hello")).reply()), "Hello");
});

test("a request for an upgrade is served as plain HTTP/1.1", async (t) => {
  const { proxy } = await startEcho(t);
  const caller = await connect(proxy, { t });
  const upgrade = {
    connection: "Upgrade, HTTP2-Settings",
    upgrade: "h2c",
    "http2-settings": "AAEAAEAAAAIAAAAB",
  };
  for (const text of ["one", "two"])
    assert.equal(await answerOf(caller.send(chat(text, {}, upgrade)).reply()), text);
});

const hasIpv6 = Object.values(networkInterfaces())
  .flat()
  .some(({ address }) => address === "::1");

test("IPv6 works on both sides", { skip: !hasIpv6 && "this machine has no ::1" }, async (t) => {
  const { proxy, mock } = await startEcho(t, {}, { listen: "[::1]:0", host: "::1" });
  assert.match(proxy.url, /^http:\/\/\[::1\]:\d+$/);
  assert.equal(await say(proxy, "Hello"), "Hello");
  assert.equal(mock.requests[0].headers.host, `[::1]:${mock.port}`);
});

test("ambiguous framing is refused, and nothing after it is served", async (t) => {
  const { proxy, mock } = await startEcho(t);
  const body = chatBody("Hello");
  const size = body.length;
  const framed = chunked([body]);
  const head = (lines, version = "1.1") =>
    `POST ${chatPath} HTTP/${version}\r\nhost: localhost\r\n${lines}\r\n\r\n`;
  const te = "transfer-encoding: chunked";
  const cases = [
    head(`content-length: ${framed.length}\r\n${te}`) + framed,
    head(`${te}\r\ncontent-length: ${framed.length}`) + framed,
    head(`content-length: ${size}\r\ncontent-length: 0`) + body,
    ...[`${size}, 0`, `+${size}`, "-1", "0x10", `${size} 1`, "", "9".repeat(30)].map(
      (length) => head(`content-length: ${length}`) + body,
    ),
    head(`content-length : ${size}`) + body,
    head(`x: y\ncontent-length: ${size}`) + body,
    head(`x: y\rcontent-length: ${size}`) + body,
    head(`x: y\r\n content-length: ${size}`) + body,
    head(`x: \0\r\ncontent-length: ${size}`) + body,
    head(`host: other\r\ncontent-length: ${size}`) + body,
    ...["gzip, chunked", "chunked, identity", "xchunked", "identity", "\r\n chunked"].map(
      (coding) => head(`transfer-encoding: ${coding}`) + framed,
    ),
    head(`${te}\r\n${te}`) + framed,
    head(te, "1.0") + framed,
    ...[
      `0x${framed}`,
      `-${framed}`,
      `1${"0".repeat(16)}${framed}`,
      framed.replace("\r\n", "\n"),
      framed.replace("\r\n", ";a\nb\r\n"),
      framed.replace("}\r\n", "}XX"),
    ].map((chunks) => head(te) + chunks),
    "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    "\x16\x03\x01\x02\x00\x01",
  ];
  const wrong = [];
  for (const text of cases) {
    const caller = (await connect(proxy, { t })).send(text + chat("smuggled"));
    caller.socket.end();
    const all = await caller.end();
    if (!all.startsWith("HTTP/1.1 400 ") || all.match(/HTTP\/1\.1 \d{3} /g).length > 1)
      wrong.push([text, all.slice(0, 40)]);
  }
  assert.deepEqual(wrong, []);
  assert.deepEqual(mock.requests, []);
});
