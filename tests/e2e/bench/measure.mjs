// Puts load on a server with wrk, and compares the CPU time that two servers spend on it.
import { once } from "node:events";
import { otherCpu, run, scratchFile } from "./processes.mjs";

export const median = (numbers) => [...numbers].sort((a, b) => a - b)[Math.floor(numbers.length / 2)];

/**
 * `work` is `{ path, body, connections, lua }`. In the body, each SERIAL becomes a number that never repeats.
 * Gives `{ requests, perSecond, p99Ms }`, and throws if any request failed.
 */
export async function load(server, work, seconds) {
  const body = JSON.stringify(work.body);
  const script = scratchFile(`
    wrk.method = "POST"
    wrk.body = io.open("${scratchFile(body)}"):read("*a")
    wrk.headers["Content-Type"] = "application/json"
    wrk.headers["Authorization"] = "Bearer benchmark-key"
    ${
      body.includes("SERIAL")
        ? `local serial = ${Date.now()}000
           function request()
             serial = serial + 1
             return wrk.format(nil, nil, nil, (wrk.body:gsub("SERIAL", string.format("%.0f", serial))))
           end`
        : ""
    }
    ${work.lua ?? ""}
    function done(summary, latency)
      local e = summary.errors
      print(string.format('{"requests":%d,"us":%d,"errors":%d,"p99":%d}', summary.requests, summary.duration,
        e.connect + e.read + e.write + e.status + e.timeout, latency:percentile(99)))
    end`);
  const options = ["-t1", `-c${work.connections ?? 32}`, `-d${seconds}s`, "--timeout=10m", "-s", script];
  const wrk = run(otherCpu, ["wrk", ...options, server.url + work.path], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  let output = "";
  wrk.stdout.on("data", (text) => (output += text));
  await once(wrk, "close");
  const { requests, us, errors, p99 } = JSON.parse(output.trim().split("\n").at(-1));
  if (errors > 0) throw new Error(`${errors} of ${requests} requests to ${work.path} failed`);
  return { requests, perSecond: (requests / us) * 1e6, p99Ms: p99 / 1000 };
}

export const post = (server, work) =>
  fetch(server.url + work.path, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(work.body),
  });

/** A figure counts only if Backstop really delivers the answer, at the first try. */
export async function expectSuccess(backstop, work) {
  const reply = await post(backstop, work);
  const text = await reply.text();
  if (reply.headers.get("x-backstop-outcome") !== "first_try" || text.includes('"error":{')) {
    throw new Error(`${work.path} did not succeed: ${text.slice(-500)}`);
  }
}

async function cpuPerRequest(server, work, seconds) {
  const before = server.cpuMicroseconds();
  const { requests } = await load(server, work, seconds);
  return (server.cpuMicroseconds() - before) / requests;
}

/** The two take turns, so that both meet the same machine. `plain` is what nginx gets, if that differs. */
export async function compare({ nginx, backstop, work, plain = work, rounds, seconds }) {
  await expectSuccess(backstop, work);
  const pairs = [];
  for (let round = 0; round < rounds; round++) {
    pairs.push([await cpuPerRequest(nginx, plain, seconds), await cpuPerRequest(backstop, work, seconds)]);
  }
  return {
    nginx: median(pairs.map(([theirs]) => theirs)),
    backstop: median(pairs.map(([, ours]) => ours)),
    ratio: median(pairs.map(([theirs, ours]) => ours / theirs)),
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
