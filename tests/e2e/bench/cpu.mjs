// CPU time for each request beside nginx and a peer, and throughput on more threads.
import { compare, cpuCells, cpuHeadings, cpuPerRequest, load, median, table } from "./measure.mjs";
import { options } from "./options.mjs";
import { cpuMicrosecondsOf } from "./processes.mjs";
import { path, untranslated, withServers, workloads } from "./workloads.mjs";

const chosen = workloads.filter(({ name }) => name.includes(options.only));
const peer = options.peer && { ...options.peer, cpuMicroseconds: () => cpuMicrosecondsOf(options.peer.pid) };

const peerCells = (result) =>
  result.peer === undefined ? ["fails", ""] : [result.peer.toFixed(1), result.overPeer.toFixed(2)];

export async function headline() {
  const row = table(
    "Work",
    "Connections",
    ...cpuHeadings,
    "Goal",
    ...(peer ? ["Peer, µs", "Over the peer"] : []),
  );
  for (const workload of chosen) {
    const bodies = workload.bodies();
    const seconds = options.seconds * (workload.slow ? 2 : 1);
    await withServers(workload, async ({ nginx, backstop }) => {
      // Fills the pools and the allocators.
      const warmUp = { path, bodies, connections: Math.max(...options.connections) };
      await load(nginx, untranslated(warmUp), 1);
      await load(backstop, warmUp, 1);
      if (peer) await cpuPerRequest(peer, warmUp, 1).catch(() => {});
      for (const connections of options.connections) {
        const work = { path, bodies, connections };
        const result = await compare({
          nginx,
          backstop,
          peer,
          work,
          plain: untranslated(work),
          rounds: options.rounds,
          seconds,
        });
        row(
          workload.name,
          connections,
          ...cpuCells(result),
          workload.goal,
          ...(peer ? peerCells(result) : []),
        );
      }
    });
  }
}

export async function threads() {
  const row = table(
    "Work",
    "Threads",
    "Requests a second",
    "µs a request",
    "Each loop's share of the CPU time",
  );
  for (const workload of chosen.filter(({ slow }) => !slow)) {
    const work = { path, bodies: workload.bodies(), connections: 64 };
    for (const count of [1, 2]) {
      const measure = async ({ backstop }) => {
        const runs = [];
        for (let round = 0; round < options.rounds; round++)
          runs.push(await load(backstop, work, options.seconds));
        const requests = runs.reduce((sum, run) => sum + run.requests, 0);
        const loops = backstop
          .threadMicroseconds()
          .sort((a, b) => b - a)
          .slice(0, count);
        const inLoops = loops.reduce((sum, time) => sum + time);
        row(
          workload.name,
          count,
          median(runs.map((run) => run.perSecond)).toFixed(0),
          (backstop.cpuMicroseconds() / requests).toFixed(1),
          loops.map((time) => `${((100 * time) / inLoops).toFixed(0)}%`).join(", "),
        );
      };
      await withServers(workload, measure, { threads: count });
    }
  }
}
