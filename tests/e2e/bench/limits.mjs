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
  const row = table("Work", "Without, µs", "With limits and a shared budget, µs", "Ratio", "Goal");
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
      const withLimits = await cpuPerRequest(limited, work, options.seconds);
      turns.push({ without, withLimits });
    }
    const middle = (figure, digits) => median(turns.map(figure)).toFixed(digits);
    row(
      workload.name,
      middle((turn) => turn.without, 1),
      middle((turn) => turn.withLimits, 1),
      middle((turn) => turn.withLimits / turn.without, 2),
      1.1,
    );
  }
  for (const server of [free, limited]) await server.stop();
  await storeLoad(config({}), redis);
  for (const server of [upstream, redis]) await server.stop();
}

/** Every key is in use at every replica. */
async function storeLoad(config, redis) {
  const row = table("Replicas", "Keys", "Store calls a second", "The store's µs a call");
  const names = Array.from({ length: 30 }, (_, index) => `key-${index}`);
  const clients = Object.fromEntries(names.map((name) => [name, { key: `the-${name}`, ...far }]));
  const body = JSON.stringify(workloads[0].bodies()[0]);
  for (const length of [3, 10]) {
    const replicas = [];
    while (replicas.length < length)
      replicas.push(await startBackstop({ ...config, clients, store: redis.url }));
    const useKeys = async (replica, until) => {
      for (let turn = 0; Date.now() < until; turn++) {
        const headers = {
          "content-type": "application/json",
          authorization: `Bearer the-${names[turn % names.length]}`,
        };
        const reply = await fetch(replica.url + path, { method: "POST", headers, body });
        if (!reply.ok) throw new Error(await reply.text());
        await reply.text();
      }
    };
    const useAll = (seconds) =>
      Promise.all(replicas.map((replica) => useKeys(replica, Date.now() + 1000 * seconds)));
    // Rows grow for a minute, as the rates' windows fill.
    await useAll(options.rounds === 1 ? 1 : 60);
    const before = { calls: storeCalls(redis), time: cpuMicrosecondsOf(redis.pid) };
    await useAll(options.seconds);
    const time = cpuMicrosecondsOf(redis.pid) - before.time;
    const calls = storeCalls(redis) - before.calls;
    row(length, names.length, (calls / options.seconds).toFixed(0), (time / calls).toFixed(0));
    for (const replica of replicas) await replica.stop();
  }
}
