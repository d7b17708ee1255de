// HTTP by hand, for tests of what no well-behaved client sends.
//
//   const caller = await connect(proxy, { t });
//   caller.send(requestText("/v1/chat/completions", body));
//   const { status, headers, text } = await caller.reply();
import assert from "node:assert/strict";
import { once } from "node:events";
import net from "node:net";
import { waitFor } from "./wait.mjs";

/** A POST with its length. A header whose value is null is left out. */
export function requestText(path, body = "", headers = {}, { method = "POST", version = "1.1" } = {}) {
  const all = { host: "localhost", "content-length": Buffer.byteLength(body), ...headers };
  const lines = Object.entries(all).flatMap(([name, value]) =>
    value === null ? [] : `${name}: ${value}\r\n`,
  );
  return `${method} ${path} HTTP/${version}\r\n${lines.join("")}\r\n${body}`;
}

export const chunked = (pieces) =>
  [...pieces, ""].map((piece) => `${Buffer.byteLength(piece).toString(16)}\r\n${piece}\r\n`).join("");

function takeChunks(text) {
  let body = "";
  for (let at = 0; ;) {
    const size = /^([0-9a-f]+)\r\n/.exec(text.slice(at, at + 32));
    if (!size) return undefined;
    const start = at + size[0].length;
    at = start + parseInt(size[1], 16) + 2;
    if (at > text.length) return undefined;
    if (at === start + 2) return { body, length: at };
    body += text.slice(start, at - 2);
  }
}

class RawCaller {
  /** What has come and is not yet taken as a reply, one character a byte. */
  received = "";
  ended = false;

  constructor(socket) {
    this.socket = socket;
    socket.on("data", (bytes) => (this.received += bytes.toString("latin1")));
    for (const event of ["end", "close", "error"]) socket.on(event, () => (this.ended = true));
  }

  send(...parts) {
    for (const part of parts) this.socket.write(part);
    return this;
  }

  #take(bodiless) {
    const headEnd = this.received.indexOf("\r\n\r\n");
    if (headEnd < 0) return undefined;
    const [first, ...lines] = this.received.slice(0, headEnd).split("\r\n");
    assert.match(first, /^HTTP\/1\.1 \d{3} /);
    const status = Number(first.slice(9, 12));
    const headers = new Headers(lines.map((line) => /^([^:]+): ?(.*)$/.exec(line).slice(1)));
    const rest = this.received.slice(headEnd + 4);
    let taken;
    if (bodiless || status === 100) {
      taken = { body: "", length: 0 };
    } else if (headers.has("transfer-encoding")) {
      taken = takeChunks(rest);
    } else {
      const length = Number(headers.get("content-length") ?? (this.ended ? rest.length : Infinity));
      if (length <= rest.length) taken = { body: rest.slice(0, length), length };
    }
    if (!taken) return undefined;
    this.received = rest.slice(taken.length);
    return { status, headers, text: Buffer.from(taken.body, "latin1").toString() };
  }

  /** The next whole reply; `bodiless` for that to a HEAD. */
  reply({ bodiless = false } = {}) {
    return waitFor(() => {
      const reply = this.#take(bodiless);
      assert.ok(
        reply || !this.ended,
        `the connection ended with ${JSON.stringify(this.received.slice(0, 300))}`,
      );
      return reply;
    }, "a reply");
  }

  /** Waits for the server to end the connection, and gives what was left unread. */
  async end() {
    await waitFor(() => this.ended, "the server to close the connection");
    return this.received;
  }
}

export async function connect({ url }, { t } = {}) {
  const { hostname, port } = new URL(url);
  const socket = net.connect({
    host: hostname.replace(/[[\]]/g, ""),
    port,
    allowHalfOpen: true,
    noDelay: true,
  });
  t?.after(() => socket.destroy());
  await once(socket, "connect");
  return new RawCaller(socket);
}

/** One request on a connection of its own. */
export async function exchange(proxy, ...parts) {
  const caller = await connect(proxy);
  return caller
    .send(...parts)
    .reply()
    .finally(() => caller.socket.destroy());
}
