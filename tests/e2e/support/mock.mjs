// A provider made of one function, for replies that must be exact to the byte.
//
//   const mock = await startMock((request, response) => sendJson(response, chatCompletion("Hi")), { t });
//
// The handler runs once the body is read, and may be async; `response` is Node's own. `mock.requests` holds
// `{ index, method, url, headers, text, body, connection, finished, closed }`, where `body` is the parsed
// text if it is JSON, `connection` numbers the socket, and `closed` turns true when that socket closes.
// `mock.handler` can be replaced. With `tls: { key, cert }` it speaks HTTPS.
import { once } from "node:events";
import http from "node:http";
import https from "node:https";

export async function startMock(handler, { t, tls, host = "127.0.0.1" } = {}) {
  const errors = [];
  const connections = new Map();
  const server = tls ? https.createServer(tls) : http.createServer();
  server.keepAliveTimeout = 0;

  server.on(tls ? "secureConnection" : "connection", (socket) => {
    connections.set(socket, mock.connections++);
    socket.setNoDelay(true).on("close", () => connections.delete(socket));
  });
  server.on("request", (incoming, response) => {
    const { method, url, headers, socket } = incoming;
    const chunks = [];
    incoming.on("data", (chunk) => chunks.push(chunk));
    incoming.on("end", async () => {
      const text = Buffer.concat(chunks).toString();
      const request = {
        ...{ index: mock.requests.length, method, url, headers, text, body: parsedOrUndefined(text) },
        connection: connections.get(socket),
        get finished() {
          return response.writableFinished;
        },
        get closed() {
          return socket.destroyed;
        },
      };
      mock.requests.push(request);
      try {
        await mock.handler(request, response);
      } catch (error) {
        errors.push(error);
        socket.destroy();
      }
    });
  });

  const mock = {
    handler,
    server,
    requests: [],
    connections: 0,
    /** Throws what a handler threw. */
    async stop() {
      for (const socket of connections.keys()) socket.destroy();
      await new Promise((done) => server.close(done));
      if (errors.length > 0) throw errors[0];
    },
  };
  await once(server.listen(0, host), "listening");
  mock.port = server.address().port;
  mock.url = `${tls ? "https" : "http"}://${host.includes(":") ? `[${host}]` : host}:${mock.port}`;
  t?.after(() => mock.stop());
  return mock;
}

function parsedOrUndefined(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function sendJson(response, body, status = 200, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(typeof body === "string" ? body : JSON.stringify(body));
}

/** One server-sent event. A string, such as "[DONE]", goes as it is. */
export const sse = (data, name) =>
  `${name ? `event: ${name}\n` : ""}data: ${typeof data === "string" ? data : JSON.stringify(data)}\n\n`;

/** Starts a stream with these events, and resolves once they have left. The caller ends it, or does not. */
export function beginStream(response, events = []) {
  response.writeHead(200, { "content-type": "text/event-stream" }).flushHeaders();
  return new Promise((done) => response.write(events.map((event) => sse(event)).join(""), done));
}

export async function sendStream(response, events) {
  await beginStream(response, events);
  response.end();
}

/** A whole OpenAI chat reply. */
export const chatCompletion = (content, finish_reason = "stop") => ({
  id: "chatcmpl-1",
  object: "chat.completion",
  created: 1,
  model: "mock",
  choices: [{ index: 0, message: { role: "assistant", content }, finish_reason }],
  usage: { prompt_tokens: 5, completion_tokens: 7, total_tokens: 12 },
});

/** One event of an OpenAI chat stream. */
export const chatChunk = (delta, finish_reason = null) => ({
  id: "chatcmpl-1",
  object: "chat.completion.chunk",
  created: 1,
  model: "mock",
  choices: [{ index: 0, delta, finish_reason }],
});

/** A whole Gemini reply, or with `finishReason` null an event in the middle of a stream. */
export const geminiReply = (text, finishReason = "STOP") => ({
  candidates: [
    { index: 0, content: { role: "model", parts: [{ text }] }, ...(finishReason && { finishReason }) },
  ],
  usageMetadata: { promptTokenCount: 5, candidatesTokenCount: 7, totalTokenCount: 12 },
  modelVersion: "mock",
  responseId: "response-1",
});
