// Memory, start-up and added latency.
import { readFileSync } from "node:fs";
import { sleep } from "../support/wait.mjs";
import { chat, prose } from "./inputs.mjs";
import { load, median, table } from "./measure.mjs";
import { options } from "./options.mjs";
import { startBackstop, startProvider } from "./processes.mjs";
import { configBefore, path, withServers } from "./workloads.mjs";

export async function footprint() {
  const row = table("Footprint", "Measured", "Goal");
  await withServers({}, async ({ upstream, backstop }) => {
    const starts = [];
    for (let round = 0; round < 9; round++) {
      const another = await startBackstop(configBefore(upstream));
      starts.push(another.readyMs);
      await another.stop();
    }
    row("From exec to listening", `${median(starts).toFixed(0)} ms`, "50 ms");
    row("Resident when idle", `${backstop.residentMb().toFixed(1)} MB`, "10 MB");
  });

  // A stream takes two descriptors.
  const descriptors = Number(readFileSync("/proc/self/limits", "utf8").match(/open files\s+(\d+)/)[1]);
  const connections = Math.min(10_000, Math.floor(descriptors / 2) - 40);
  for (const secure of [false, true]) {
    const scheme = secure ? "HTTPS" : "HTTP";
    if (!scheme.includes(options.only)) continue;
    const provider = await startProvider({ text: prose(2000), paceMs: 1000, secure });
    const backstop = await startBackstop(provider.config);
    // They open over most of a minute, since the provider is slow to shake hands.
    const lua = "function delay() return math.random(0, 55000) end";
    const running = load(
      backstop,
      { path, bodies: [{ ...chat("chat", 1024), stream: true }], connections, lua },
      70,
    );
    await sleep(67_000);
    const resident = backstop.residentMb();
    const metrics = await (await fetch(`${backstop.url}/metrics`)).text();
    const open = metrics.match(/^backstop_requests_in_flight (\d+)/m)[1];
    row(
      `Resident with ${open} open streams, ${scheme} upstream`,
      `${resident.toFixed(0)} MB`,
      "400 MB for 10,000",
    );
    await running;
    for (const server of [backstop, provider]) await server.stop();
  }
}

export async function latency() {
  const row = table("Path", "Requests a second", "p99, ms", "Added, ms");
  // wrk has no fixed rate: 50 connections that each pause 10 ms on average come to 5,000 a second.
  const lua = "function delay() return math.random(4, 15) end";
  const work = { path, bodies: [chat("canned-plain", 1024)], connections: 50, lua };
  await withServers({}, async ({ upstream, nginx, backstop }) => {
    const paths = Object.entries({ direct: upstream, nginx, Backstop: backstop }).map(([name, server]) => ({
      name,
      server,
      runs: [],
    }));
    for (let round = 0; round < 5; round++) {
      for (const { server, runs } of paths) runs.push(await load(server, work, 3));
    }
    const p99 = ({ runs }) => median(runs.map((result) => result.p99Ms));
    for (const one of paths) {
      const rate = median(one.runs.map((result) => result.perSecond));
      row(one.name, rate.toFixed(0), p99(one).toFixed(3), (p99(one) - p99(paths[0])).toFixed(3));
    }
  });
}
