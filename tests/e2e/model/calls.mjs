// Calls to the model or to Backstop, and a journal that lets an interrupted benchmark go on where it was.
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { createInterface } from "node:readline";
import { json } from "node:stream/consumers";

export const parallel = 16;

// Not fetch, which gives up on a reply after five minutes.
export async function post(url, body) {
  const headers = { "content-type": "application/json" };
  const sent = request(`${url}/v1/chat/completions`, { method: "POST", agent: false, headers });
  const [response] = await once(sent.end(JSON.stringify(body)), "response");
  return response;
}

export async function* dataLines(response) {
  for await (const line of createInterface({ input: response })) {
    if (line.startsWith("data: ")) yield line.slice("data: ".length);
  }
}

export async function complete(url, body) {
  const response = await post(url, { model: "smol", temperature: 0, ...body });
  const { choices, usage } = await json(response);
  return {
    text: choices?.[0].message.content,
    finish: choices?.[0].finish_reason,
    input: usage?.prompt_tokens,
    output: usage?.completion_tokens,
    id: response.headers["x-backstop-request-id"],
  };
}

export class Journal {
  #file;
  #entries = new Map();

  constructor(file) {
    this.#file = file;
    const lines = existsSync(file) ? readFileSync(file, "utf8").split("\n").filter(Boolean) : [];
    for (const entry of lines.map((line) => JSON.parse(line))) this.#entries.set(entry.key, entry);
  }

  /** The results of `work` for each number, in order. Only those not yet in the journal are worked out. */
  async results(name, numbers, work) {
    const waiting = numbers.filter((number) => !this.#entries.has(`${name}/${number}`));
    const worker = async () => {
      while (waiting.length > 0) {
        const number = waiting.shift();
        const entry = { key: `${name}/${number}`, ...(await work(number)) };
        this.#entries.set(entry.key, entry);
        appendFileSync(this.#file, `${JSON.stringify(entry)}\n`);
      }
    };
    await Promise.all(Array.from({ length: parallel }, worker));
    return numbers.map((number) => this.#entries.get(`${name}/${number}`));
  }
}
