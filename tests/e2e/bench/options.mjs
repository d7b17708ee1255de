// The command line of scripts/bench.
import { parseArgs } from "node:util";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    quick: { type: "boolean", default: false },
    only: { type: "string", default: "" },
    connections: { type: "string", default: "1,16,256" },
    peer: { type: "string" },
    "peer-pid": { type: "string" },
    "upstream-port": { type: "string", default: "18081" },
  },
});
if (Boolean(values.peer) !== Boolean(values["peer-pid"]))
  throw new Error("--peer and --peer-pid go together");

export const options = {
  parts: positionals.length > 0 ? positionals : ["headline"],
  quick: values.quick,
  only: values.only,
  connections: values.connections.split(",").map(Number),
  rounds: values.quick ? 1 : 5,
  seconds: values.quick ? 1 : 2,
  peer: values.peer && { url: values.peer.replace(/\/$/, ""), pid: Number(values["peer-pid"]) },
  // A peer's config has to know where the upstreams are.
  upstreamPorts: values.peer ? [0, 1].map((offset) => Number(values["upstream-port"]) + offset) : [],
};
