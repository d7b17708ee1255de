// A process that gives one answer in all five provider APIs, written once beforehand.
//   node provider.mjs PORT SETTINGS_FILE, which holds { text, calls, paceMs, tls }
import { readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import { apis } from "../sdks/providers.mjs";
import { sse } from "../support/mock.mjs";

const { text, calls = [], paceMs, tls } = JSON.parse(readFileSync(process.argv[3]));
const replies = new Map();

function replyOf(name) {
  const api = apis[name];
  const answer = { text, calls };
  const frames = api
    .events(answer)
    .map((event) => Buffer.from((api.frame ?? ((e) => sse(e, e.type)))(event)));
  const type = api.contentType ?? "text/event-stream";
  return {
    whole: Buffer.from(JSON.stringify(api.whole(answer))),
    frames,
    burst: Buffer.concat(frames),
    type,
  };
}

function answer(request, response, streams) {
  const name = request.url.split("/")[1];
  if (!replies.has(name)) replies.set(name, replyOf(name));
  const { whole, frames, burst, type } = replies.get(name);
  response.setHeader("content-type", streams ? type : "application/json");
  if (!streams || !paceMs) return response.end(streams ? burst : whole);
  let next = 0;
  const timer = setInterval(
    () => (next < frames.length ? response.write(frames[next++]) : response.end()),
    paceMs,
  );
  response.on("close", () => clearInterval(timer));
}

const server = tls ? https.createServer(tls) : http.createServer();
server.keepAliveTimeout = 0;
server.on("request", (request, response) => {
  let streams = /stream/i.test(request.url);
  let before = Buffer.alloc(0);
  request.on("data", (chunk) => {
    const flag = '"stream":true';
    streams ||= chunk.includes(flag) || Buffer.concat([before, chunk.subarray(0, 16)]).includes(flag);
    before = chunk.subarray(-16);
  });
  request.on("end", () => answer(request, response, streams));
});
server.listen(Number(process.argv[2]), "127.0.0.1", 10_000);
