// The CPU time that limits and a shared budget add, and what they ask of the store.
import { execFileSync } from "node:child_process";
import { startRedis } from "../support/redis.mjs";
import { cpuPerRequest, load, median, table } from "./measure.mjs";
import { options } from "./options.mjs";
import { cpuMicrosecondsOf, startBackstop, startSimulator } from "./processes.mjs";
import { configBefore, path, workloads } from "./workloads.mjs";

const far = {
  limits: { requests_per_minute: 1e9, tokens_per_minute: 1e12, concurrent: 100_000 },
  budget: { usd: 1e8, per: "month" },
};

function storeCalls(redis) {
  const info = execFileSync("redis-cli", ["-p", redis.port, "INFO", "commandstats"], { encoding: "utf8" });
  return Number(/cmdstat_eval:calls=(\d+)/.exec(info)[1]);
}

export async function limits() {
  const row = table(
    ...["Work", "Without, µs", "With limits and a shared budget, µs", "Ratio", "Goal"],
    ...["Store calls a second", "The store's µs a call"],
  );
  const [upstream, redis] = await Promise.all([startSimulator(), startRedis()]);
  const config = (client) => ({
    ...configBefore(upstream),
    prices: { "*/*": { input: 2, output: 8 } },
    clients: { bench: { key: "benchmark-key", ...client } },
  });
  const free = await startBackstop(config({}));
  const limited = await startBackstop({ ...config(far), store: redis.url });

  for (const workload of workloads.filter(
    ({ name, reply, slow }) => name.includes(options.only) && !reply && !slow,
  )) {
    const work = { path, bodies: workload.bodies(), connections: 16 };
    for (const server of [free, limited]) await load(server, work, 1);
    const turns = [];
    for (let round = 0; round < options.rounds; round++) {
      const without = await cpuPerRequest(free, work, options.seconds);
      const before = { calls: storeCalls(redis), time: cpuMicrosecondsOf(redis.pid) };
      const withLimits = await cpuPerRequest(limited, work, options.seconds);
      const storeTime = cpuMicrosecondsOf(redis.pid) - before.time;
      turns.push({ without, withLimits, storeTime, calls: storeCalls(redis) - before.calls });
    }
    const middle = (figure, digits) => median(turns.map(figure)).toFixed(digits);
    row(
      workload.name,
      middle((turn) => turn.without, 1),
      middle((turn) => turn.withLimits, 1),
      middle((turn) => turn.withLimits / turn.without, 2),
      1.1,
      middle((turn) => turn.calls / options.seconds, 0),
      middle((turn) => turn.storeTime / turn.calls, 0),
    );
  }
  for (const server of [free, limited, upstream, redis]) await server.stop();
}
