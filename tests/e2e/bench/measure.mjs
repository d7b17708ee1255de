// Puts load on a server with wrk, and compares the CPU time that two servers spend on it.
import { once } from "node:events";
import { rmSync } from "node:fs";
import { run, scratchFile } from "./processes.mjs";

export const median = (numbers) => [...numbers].sort((a, b) => a - b)[Math.floor(numbers.length / 2)];

/**
 * `work` is `{ path, bodies, connections, lua }`. The bodies take turns, and each SERIAL in them becomes a number
 * that never repeats. Gives `{ requests, perSecond, p99Ms }`, and throws if any request failed.
 */
export async function load(server, work, seconds) {
  const bodies = scratchFile(work.bodies.map((body) => JSON.stringify(body)).join("\n"));
  const script = scratchFile(`
    wrk.headers["Content-Type"] = "application/json"
    wrk.headers["Authorization"] = "Bearer benchmark-key"
    local serial = ${Date.now()}000
    local requests = {}
    function init()
      local blank = string.rep("#", #string.format("%.0f", serial))
      for body in io.lines("${bodies}") do
        local text = wrk.format("POST", nil, nil, (body:gsub("SERIAL", blank)))
        local first, last = text:find(blank, 1, true)
        requests[#requests + 1] = first and { text:sub(1, first - 1), text:sub(last + 1) } or { text }
      end
    end
    function request()
      serial = serial + 1
      local parts = requests[serial % #requests + 1]
      return parts[2] and parts[1] .. string.format("%.0f", serial) .. parts[2] or parts[1]
    end
    ${work.lua ?? ""}
    function done(summary, latency)
      local e = summary.errors
      print(string.format('{"requests":%d,"us":%d,"errors":%d,"p99":%d}', summary.requests, summary.duration,
        e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(99)))
    end`);
  const options = ["-t1", `-c${work.connections ?? 32}`, `-d${seconds}s`, "--timeout=10m", "-s", script];
  const wrk = run(["wrk", ...options, server.url + work.path], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  let output = "";
  wrk.stdout.on("data", (text) => (output += text));
  await once(wrk, "close");
  rmSync(bodies);
  const { requests, us, errors, p99 } = JSON.parse(output.trim().split("\n").at(-1));
  if (errors > 0) throw new Error(`${errors} of ${requests} requests to ${work.path} failed`);
  return { requests, perSecond: (requests / us) * 1e6, p99Ms: p99 / 1000 };
}

export const post = (server, work) =>
  fetch(server.url + work.path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(work.bodies[0]),
  });

/** A figure counts only if Backstop really delivers the answer, at the first try. */
export async function expectSuccess(backstop, work) {
  const reply = await post(backstop, work);
  const text = await reply.text();
  if (reply.headers.get("x-backstop-outcome") !== "first_try" || text.includes('"error":{')) {
    throw new Error(`${work.path} did not succeed: ${text.slice(-500)}`);
  }
}

export async function cpuPerRequest(server, work, seconds) {
  const before = server.cpuMicroseconds();
  const { requests } = await load(server, work, seconds);
  if (requests === 0) throw new Error(`no request to ${work.path} was answered in ${seconds} s`);
  return (server.cpuMicroseconds() - before) / requests;
}

/** They take turns, so that all meet the same machine. `plain` is what nginx gets, if that differs. */
export async function compare({ nginx, backstop, peer, work, plain = work, rounds, seconds }) {
  await expectSuccess(backstop, work);
  const turns = [];
  for (let round = 0; round < rounds; round++) {
    turns.push({
      nginx: await cpuPerRequest(nginx, plain, seconds),
      backstop: await cpuPerRequest(backstop, work, seconds),
      peer:
        peer &&
        (await cpuPerRequest(peer, work, seconds).catch((error) =>
          console.error(`The peer: ${error.message}`),
        )),
    });
  }
  const middle = (figure) => median(turns.map(figure));
  return {
    nginx: middle((turn) => turn.nginx),
    backstop: middle((turn) => turn.backstop),
    ratio: middle((turn) => turn.backstop / turn.nginx),
    ...(turns.every((turn) => turn.peer) && {
      peer: middle((turn) => turn.peer),
      overPeer: middle((turn) => turn.backstop / turn.peer),
    }),
  };
}

export function table(...headings) {
  const row = (...cells) => console.log(`| ${cells.join(" | ")} |`);
  console.log();
  row(...headings);
  row(...headings.map(() => "---"));
  return row;
}

export const cpuHeadings = ["nginx, µs", "Backstop, µs", "Ratio"];
export const cpuCells = ({ nginx, backstop, ratio }) => [
  nginx.toFixed(1),
  backstop.toFixed(1),
  ratio.toFixed(2),
];
