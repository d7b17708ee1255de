// TLS, pooling and HTTP proxies on the way to a provider.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import net from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { chatBody, chatPath, echo, say } from "./support/echo.mjs";
import { startBackstop, startMock } from "./support/index.mjs";
import { scratchFolder } from "./support/scratch.mjs";

/** A certificate authority for one test. */
function makeAuthority(t) {
  const { path } = scratchFolder(t);
  const make = (name, more = "") => {
    const key = `-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout ${name}.key`;
    const command = `req -x509 -days 1 -subj /CN=${name} -out ${name}.pem ${key} ${more}`;
    execFileSync("openssl", command.trim().split(" "), { cwd: path, stdio: "pipe" });
    return { key: readFileSync(join(path, `${name}.key`)), cert: readFileSync(join(path, `${name}.pem`)) };
  };
  make("authority");
  return {
    file: join(path, "authority.pem"),
    issue: (names) =>
      make("server", `-CA authority.pem -CAkey authority.key -addext subjectAltName=${names}`),
  };
}

const atLocalhost = (mock) => `https://localhost:${mock.port}`;
const configFor = (base_url, keys) => ({
  threads: 1,
  defaults: { attempts: 1 },
  providers: { p: { type: "openai", base_url, api_key: "provider-key", ...keys } },
});

async function failureOf(proxy) {
  const reply = await proxy.post(chatPath, chatBody("Hello"));
  assert.equal(reply.status, 502);
  assert.equal(reply.headers.get("x-backstop-failures"), "unreachable");
  return (await reply.json()).error.message;
}

/** An HTTP proxy that tunnels to `provider` and nowhere else. */
async function startTunnel(t, provider, authorization) {
  const tunnel = await startMock((_, response) => response.writeHead(405).end(), { t });
  tunnel.asked = [];
  tunnel.server.on("connect", (request, socket) => {
    tunnel.asked.push(request.url);
    if (request.headers["proxy-authorization"] !== authorization) {
      socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
      return;
    }
    const onward = net.connect(provider.port, "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    socket.pipe(onward).pipe(socket);
    socket.on("error", () => onward.destroy()).on("close", () => onward.destroy());
    onward.on("error", () => socket.destroy());
  });
  return tunnel;
}

test("HTTPS is verified by name or address, and one connection carries many calls", async (t) => {
  const authority = makeAuthority(t);
  const mock = await startMock(echo, { t, tls: authority.issue("DNS:localhost,IP:127.0.0.1") });
  const names = [];
  mock.server.on("secureConnection", (socket) => names.push(socket.servername));
  const large = Array.from({ length: 40_000 }, (_, index) => (index * 7919) % 100_003).join(" ");
  for (const url of [atLocalhost(mock), mock.url]) {
    const proxy = await startBackstop(
      { ...configFor(url, { ca_file: authority.file }), defaults: { loop_detection: false } },
      { t },
    );
    for (const text of ["one", large, "three"]) assert.equal(await say(proxy, text), text);
    assert.equal(await say(proxy, large, { stream: true }), large);
  }
  assert.deepEqual(names, ["localhost", false]);
});

for (const version of ["TLSv1.2", "TLSv1.3"]) {
  test(`${version} resumes a session on each new connection`, async (t) => {
    const authority = makeAuthority(t);
    const tls = { ...authority.issue("DNS:localhost"), minVersion: version, maxVersion: version };
    const mock = await startMock(
      (request, response) => echo(request, response.setHeader("connection", "close")),
      { t, tls },
    );
    const resumed = [];
    mock.server.on("secureConnection", (socket) => resumed.push(socket.isSessionReused()));
    const proxy = await startBackstop(configFor(atLocalhost(mock), { ca_file: authority.file }), { t });
    for (const text of ["one", "two", "three"]) assert.equal(await say(proxy, text), text);
    assert.deepEqual(resumed, [false, true, true]);
  });

  test(`${version} carries megabytes both ways, also to a provider that reads slowly`, async (t) => {
    const authority = makeAuthority(t);
    const tls = { ...authority.issue("DNS:localhost"), minVersion: version, maxVersion: version };
    const mock = await startMock(echo, { t, tls });
    mock.server.prependListener("request", (request) => {
      request.socket.pause();
      setTimeout(() => request.socket.resume(), 50);
    });
    const proxy = await startBackstop(configFor(atLocalhost(mock), { ca_file: authority.file }), { t });
    for (const size of [8000, 16_384, 400_000, 12_000_000]) {
      const text = randomBytes(size / 2).toString("hex");
      assert.ok((await say(proxy, text)) === text, `${size} bytes`);
    }
  });
}

test("an HTTPS reply may end with its connection, but not before its length", async (t) => {
  const authority = makeAuthority(t);
  const body = JSON.stringify({ choices: [{ message: { content: "Hello" }, finish_reason: "stop" }] });
  let length = "";
  const mock = await startMock(
    (_, response) => response.socket.end(`HTTP/1.1 200 OK\r\n${length}\r\n${body}`),
    {
      t,
      tls: authority.issue("DNS:localhost"),
    },
  );
  const proxy = await startBackstop(configFor(atLocalhost(mock), { ca_file: authority.file }), { t });
  assert.equal(await say(proxy, "Hello"), "Hello");
  length = `content-length: ${body.length + 1}\r\n`;
  assert.match(await failureOf(proxy), /closed before the reply was complete/);
});

test("a provider that does not speak TLS is named as such", async (t) => {
  const mock = await startMock(echo, { t });
  assert.match(
    await failureOf(await startBackstop(configFor(atLocalhost(mock)), { t })),
    /TLS handshake failed/,
  );
});

test("a certificate for another name, or from an unknown authority, gets no request", async (t) => {
  const authority = makeAuthority(t);
  const misnamed = await startMock(echo, { t, tls: authority.issue("DNS:other.test") });
  const untrusted = await startMock(echo, { t, tls: makeAuthority(t).issue("DNS:localhost") });
  const trusting = { ca_file: authority.file };
  for (const [url, keys, cause] of [
    [atLocalhost(misnamed), trusting, /hostname mismatch/i],
    [misnamed.url, trusting, /address mismatch/i],
    [atLocalhost(untrusted), trusting, /certificate was refused/],
    [atLocalhost(untrusted), {}, /certificate was refused/],
  ]) {
    assert.match(await failureOf(await startBackstop(configFor(url, keys), { t })), cause);
  }
  assert.deepEqual([...misnamed.requests, ...untrusted.requests], []);
});

test("a reload reads a CA file that has changed", async (t) => {
  const [before, after] = [makeAuthority(t), makeAuthority(t)];
  const mock = await startMock(echo, { t, tls: after.issue("DNS:localhost") });
  const files = scratchFolder(t);
  const trust = (authority) => files.write("ca.pem", readFileSync(authority.file, "utf8"));
  const proxy = await startBackstop(configFor(atLocalhost(mock), { ca_file: trust(before) }), { t });
  assert.match(await failureOf(proxy), /certificate was refused/);
  trust(after);
  proxy.signal("SIGHUP");
  await proxy.waitForLog((line) => line.event === "reloaded");
  assert.equal(await say(proxy, "Hello"), "Hello");
});

test("a pooled connection that the provider has closed costs no attempt", async (t) => {
  const mock = await startMock(echo, { t });
  const proxy = await startBackstop(configFor(mock.url), { t });
  await say(proxy, "one");
  mock.handler = (request, response) =>
    request.connection === 0 ? response.destroy() : echo(request, response);
  const reply = await proxy.post(chatPath, chatBody("two"));
  assert.deepEqual([reply.status, reply.headers.get("x-backstop-attempts")], [200, "1"]);
  assert.deepEqual(
    mock.requests.map(({ connection }) => connection),
    [0, 0, 1],
  );
});

test("HTTPS_PROXY is tunnelled through, unless NO_PROXY or the config says otherwise", async (t) => {
  const authority = makeAuthority(t);
  const mock = await startMock(echo, { t, tls: authority.issue("DNS:localhost") });
  const tunnel = await startTunnel(t, mock, `Basic ${btoa("me:p@ss-word")}`);
  const through = tunnel.url.replace("//", "//me:p%40ss-word@");
  for (const [env, keys, tunnels] of [
    [{ HTTPS_PROXY: through }, {}, 1],
    [{ https_proxy: `${through}/`, NO_PROXY: "other.test" }, {}, 1],
    [{}, { proxy: through }, 1],
    [{ HTTPS_PROXY: through, no_proxy: "other.test, localhost" }, {}, 0],
    [{ HTTPS_PROXY: through }, { proxy: "none" }, 0],
  ]) {
    const proxy = await startBackstop(configFor(atLocalhost(mock), { ca_file: authority.file, ...keys }), {
      t,
      env,
    });
    for (const text of ["one", "two"]) assert.equal(await say(proxy, text), text);
    assert.deepEqual(tunnel.asked.splice(0), Array(tunnels).fill(`localhost:${mock.port}`));
    assert.equal(mock.requests.at(-1).headers["proxy-authorization"], undefined);
  }

  const refused = await startBackstop(configFor(atLocalhost(mock), { proxy: tunnel.url }), { t });
  assert.match(await failureOf(refused), /proxy refused the tunnel with HTTP 407/);
  const unverified = await startBackstop(configFor(atLocalhost(mock), { proxy: through }), { t });
  assert.match(await failureOf(unverified), /certificate was refused/);
});
