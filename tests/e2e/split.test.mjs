// A batch that no retry can save is halved, and its answers are merged.
import assert from "node:assert/strict";
import { describe, it } from "node:test";
import { z } from "zod";
import { version6, version7 } from "./sdks/vercel.mjs";
import {
  ask,
  dialects,
  labName,
  range,
  resultsFor,
  resultsSchema,
  startBatchRoute,
  tagged,
} from "./support/batch.mjs";
import { waitFor } from "./support/index.mjs";

const batchOf = (count, more) => ({ parts: tagged(count), schema: resultsSchema(count), ...more });
const hasAll = (call, ...ids) => ids.every((id) => call.ids.includes(id));
const seenBy = (calls, model) => calls.filter((call) => call.model === model).map((call) => call.ids);
const tooManyOver = (most) => (call) => call.ids.length > most && "truncated";
const brief = { timeouts: { attempt: "700ms" } };

function assertWhole(reply, count) {
  assert.equal(reply.status, 200, reply.error?.message);
  assert.deepEqual(reply.answer.results, resultsFor(range(count)));
}

describe("a batch that hangs its model", { concurrency: true }, () => {
  it("is answered by that model when two items hang it only together", async (t) => {
    const fault = (call) => hasAll(call, 40, 41) && "hang";
    const { proxy, calls } = await startBatchRoute(t, { fault, policy: brief });
    const reply = await ask(proxy, batchOf(64));
    assertWhole(reply, 64);
    assert.equal(reply.headers.get("x-backstop-outcome"), "split");
    assert.match(reply.body.id, /^chatcmpl-\w+/);
    assert.ok(calls.length <= 16, `${calls.length} calls`);
    assert.deepEqual(seenBy(calls, "second"), []);
    assert.equal(reply.body.usage.total_tokens, 12 * calls.filter((call) => !fault(call)).length);
  });

  it("shows the fallback only the item that hangs it alone, and leaves the circuit closed", async (t) => {
    const fault = (call) => call.model === "first" && hasAll(call, 9) && "hang";
    const { proxy, calls } = await startBatchRoute(t, {
      fault,
      policy: { ...brief, breaker: { failures: 2 } },
    });
    assertWhole(await ask(proxy, batchOf(64)), 64);
    assert.deepEqual(seenBy(calls, "second"), [[9]]);
    const next = await ask(proxy, batchOf(4));
    assert.equal(next.headers.get("x-backstop-outcome"), "first_try");
  });

  it("gives the item that fails everywhere, and the results of the rest", async (t) => {
    const fault = (call) => hasAll(call, 23) && "hang";
    const { proxy } = await startBatchRoute(t, { fault, policy: brief });
    const { status, headers, error } = await ask(proxy, batchOf(64));
    assert.equal(status, 504);
    assert.equal(headers.get("x-should-retry"), "false");
    assert.deepEqual(error.failed_items, [23]);
    assert.deepEqual(error.partial, { results: resultsFor(range(64).filter((id) => id !== 23)) });
    const line = await proxy.logOf(headers);
    assert.deepEqual(line.failed_items, [23]);
    const atFault = (parts = []) =>
      parts.flatMap((part) => (part.at_fault ? [part.first_item] : atFault(part.parts)));
    assert.deepEqual(atFault(line.parts), [23]);
    assert.doesNotMatch(JSON.stringify(line), /lab-/);
  });

  it("needs no timeout, once batches of its kind have been answered", async (t) => {
    let poisoned = false;
    const { proxy, calls } = await startBatchRoute(t, {
      fault: (call) => poisoned && hasAll(call, 0, 3) && "hang",
    });
    for (let warm = 0; warm < 20; warm++) await ask(proxy, batchOf(8));
    assert.equal(calls.length, 20);
    poisoned = true;
    assertWhole(await ask(proxy, batchOf(8)), 8);
    assert.deepEqual(seenBy(calls, "second"), []);
  });

  it("judges a part's silence by the other parts where there is no history", async (t) => {
    const fault = (call) => (call.ids.length > 4 ? "truncated" : hasAll(call, 0, 3) && "hang");
    const { proxy } = await startBatchRoute(t, { fault });
    assertWhole(await ask(proxy, batchOf(8, { signal: AbortSignal.timeout(30_000) })), 8);
  });

  it("is halved no further once the model is known to be down", async (t) => {
    const policy = { ...brief, chain: ["vertex/first"], breaker: { failures: 1 } };
    const { proxy, calls } = await startBatchRoute(t, { fault: () => "hang", policy });
    const { error } = await ask(proxy, batchOf(64));
    assert.deepEqual(error.failed_items, range(64));
    assert.ok(calls.length <= 6, `${calls.length} calls`);
  });

  it("stops every part when the caller hangs up", async (t) => {
    const fault = (call) => (call.ids.length > 4 ? "truncated" : "hang");
    const { proxy, calls } = await startBatchRoute(t, { fault, split: { parallel: 3 } });
    const caller = new AbortController();
    const asked = ask(proxy, batchOf(32, { signal: caller.signal }));
    const hanging = () => calls.filter((call) => fault(call) === "hang");
    await waitFor(() => hanging().length === 3, "three parts");
    caller.abort();
    await assert.rejects(asked);
    await waitFor(() => hanging().every((call) => call.request.closed), "the parts to stop");
    await proxy.until(() => proxy.log.some((line) => line.status === 499), "the log line");
    assert.equal(hanging().length, 3);
  });

  it("stops at the deadline, with what it has", async (t) => {
    const fault = (call) => (call.ids.length > 4 ? "truncated" : call.ids[0] >= 4 && "hang");
    const { proxy, calls } = await startBatchRoute(t, { fault, policy: { timeouts: { total: "2s" } } });
    const { status, error } = await ask(proxy, batchOf(8));
    assert.equal(status, 504);
    assert.deepEqual([error.failed_items, error.partial.results], [[4, 5, 6, 7], resultsFor(range(4))]);
    await waitFor(
      () => calls.every(({ request }) => request.finished || request.closed),
      "the parts to stop",
    );
  });
});

describe("the parts of a batch", () => {
  it("are merged by the rules for their other fields", async (t) => {
    const fault = ({ ids }) =>
      ids.length > 2 ? "too long" : { note: `from ${ids[0]}`, results: resultsFor(ids), total: ids.length };
    const split = { merge: { "$.note": "join", "$.total": "sum" } };
    const { proxy } = await startBatchRoute(t, { fault, split, policy: { chain: ["openai/first"] } });
    const schema = resultsSchema(4, { note: { type: "string" }, total: { type: "integer", maximum: 4 } });
    const { answer } = await ask(proxy, { parts: tagged(4), schema });
    assert.deepEqual(answer, { note: "from 0\nfrom 2", results: resultsFor(range(4)), total: 4 });

    schema.properties.total.maximum = 3;
    const { status, error } = await ask(proxy, { parts: tagged(4), schema });
    assert.equal(status, 422);
    assert.match(error.message, /merged answer, \$\.total/);
  });

  for (const validate of [true, false]) {
    it(`are never a success with a result missing, with validate: ${validate}`, async (t) => {
      const fault = (call) =>
        tooManyOver(4)(call) || { results: resultsFor(call.ids.filter((id) => id !== 5)) };
      const { proxy } = await startBatchRoute(t, { fault, policy: { validate } });
      const { status, error } = await ask(proxy, batchOf(8));
      assert.deepEqual([status, error.code, error.failed_items], [422, "schema_violation", [5]]);
      assert.equal(error.partial.results.length, 7);
    });
  }

  it("fail if the model takes its ids from position", async (t) => {
    const fault = (call) => tooManyOver(2)(call) || { results: resultsFor(range(call.ids.length)) };
    const { proxy } = await startBatchRoute(t, { fault, split: { key: "$.id" } });
    const { status, error } = await ask(proxy, batchOf(4));
    assert.deepEqual([status, error.failed_items, error.partial], [422, range(4), { results: [] }]);
    assert.match(error.message, /the same \$\.id/);
  });

  it("report a refused item as refused, and show it to no other model", async (t) => {
    const fault = (call) => tooManyOver(4)(call) || (hasAll(call, 2) && "refusal");
    const { proxy, calls } = await startBatchRoute(t, { fault });
    const { status, error } = await ask(proxy, batchOf(8));
    assert.deepEqual([status, error.code, error.failed_items], [422, "refusal", [2]]);
    assert.deepEqual(seenBy(calls, "second"), []);
  });

  it("stay within `calls`, and still reach the fallback of a model that fails on everything", async (t) => {
    let failing = /first/;
    const fault = (call) => failing.test(call.model) && "truncated";
    const { proxy, calls } = await startBatchRoute(t, { fault, split: { calls: 20 } });
    assertWhole(await ask(proxy, batchOf(64)), 64);
    assert.ok(calls.splice(0).length <= 20);

    failing = /first|second/;
    const { error } = await ask(proxy, batchOf(64));
    assert.deepEqual(error.failed_items, range(64));
    assert.match(error.message, /`calls`/);
    assert.ok(calls.length <= 20);
  });

  it("are not made of a request that cannot be split, whose attempts say why", async (t) => {
    const { proxy, calls } = await startBatchRoute(t, { fault: () => "truncated" });
    for (const [request, reason] of [
      [batchOf(4, { schema: resultsSchema(4, { note: { type: "string" } }) }), /requires \$\.note/],
      [batchOf(4, { parts: [{ text: `${tagged(4)[0].text}<item>` }] }), /unbalanced/],
      [batchOf(4, { schema: resultsSchema(3) }), /3 results, but 4 items/],
    ]) {
      const { error } = await ask(proxy, request);
      assert.match(error.attempts[0].note, reason);
      assert.equal(error.partial, undefined);
    }
    assert.ok(calls.every((call) => call.ids.length === 4));
  });

  it("can hold 10,000 items", async (t) => {
    const { proxy, calls } = await startBatchRoute(t, {
      fault: (call) => call.ids.length > 1250 && "too long",
      policy: { chain: ["openai/first"] },
    });
    assertWhole(await ask(proxy, batchOf(10_000)), 10_000);
    assert.equal(calls.length, 15);
  });

  it("can stand in a prompt of a megabyte, whose items are looked for on another thread", async (t) => {
    const { proxy, calls } = await startBatchRoute(t, { fault: tooManyOver(4) });
    const parts = (count) => [{ text: "Some background. ".repeat(60_000) }, ...tagged(count)];
    assertWhole(await ask(proxy, batchOf(4, { parts: parts(4) })), 4);
    assert.equal(calls.length, 1);
    const reply = await ask(proxy, batchOf(8, { parts: parts(8) }));
    assertWhole(reply, 8);
    assert.equal(reply.headers.get("x-backstop-outcome"), "split");
  });

  for (const [version, callers] of Object.entries({ 6: version6, 7: version7 })) {
    it(`make one object for version ${version} of the Vercel AI SDK, through Vertex`, async (t) => {
      const fault = (call) => tooManyOver(60)(call) || resultsFor(call.ids);
      const { proxy, calls } = await startBatchRoute(t, { fault, split: { into: "$", key: "$.id" } });
      const schema = z.array(z.object({ id: z.number().int(), valid: z.boolean() })).length(200);
      for (const stream of [false, true]) {
        const { object } = await callers.Vertex(proxy.url)({
          model: "labs",
          schema,
          prompt: tagged(200)[0].text,
          stream,
        });
        assert.deepEqual(object, resultsFor(range(200)));
        assert.equal(calls.splice(0).length, 7);
      }
    });
  }
});

// Each gives the texts and files of a batch, given what to put around its items.
const forms = {
  tag: {
    items: { tag: "item" },
    parts: (ids, filler) =>
      ids.map((id) => ({ text: `${filler()}<item n="a>b">${labName(id)} "é" \\</item>` })),
  },
  json: {
    items: { json: "$.rows" },
    parts: (ids, filler) => {
      const rows = JSON.stringify({ rows: ids.map((id) => ({ lab: labName(id), n: ['"]}'] })) }, null, 1);
      return [{ text: `${filler()}\`\`\`json\n${rows}\n\`\`\`\n${filler()}` }];
    },
  },
  lines: {
    items: { lines: "^\\d+\\. " },
    parts: (ids, filler) => ids.map((id) => ({ text: `${filler()}${id + 1}. ${labName(id)}\r\n` })),
  },
  files: {
    items: "files",
    parts: (ids, filler) => ids.flatMap((id) => [{ text: filler() }, { file: labName(id) }]),
  },
};

describe("any batch", () => {
  it("has each item answered once and in order, or else named as failed", async (t) => {
    let seed = 14;
    const below = (count) => (seed = (seed * 48271) % 2147483647) % count;
    const chains = [
      ["vertex/first", "openai/second"],
      ["openai/first", "vertex/second"],
    ];
    const routes = {};
    for (const [name, { items }] of Object.entries(forms)) {
      const split = { items, into: "$.results", key: "$.id", calls: 200 };
      chains.forEach((chain, index) => (routes[name + index] = { chain, split }));
    }
    let bad;
    const defeats = ({ model, ids }) =>
      ids.some((id) => bad.everywhere.includes(id)) ||
      (model === "first" && (ids.includes(bad.alone) || bad.together.every((id) => ids.includes(id))));
    const { proxy, calls } = await startBatchRoute(t, {
      routes,
      fault: (call) => defeats(call) && "truncated",
    });

    for (let round = 0; round < 96; round++) {
      const form = Object.keys(forms)[round % 4];
      const dialect = Object.keys(dialects)[(round >> 2) % 4];
      const count = 2 + below(11);
      const ids = range(count);
      bad = {
        together: [below(count), below(count)],
        alone: below(2 * count),
        everywhere: below(2) ? [] : ids.filter(() => below(5) === 0),
      };
      const fillers = [];
      const filler = () => {
        if (form !== "files" && below(2)) return "";
        fillers.push(`Note ${fillers.length}: \t"ü" \\ 😀 <b>\r\n`);
        return fillers.at(-1);
      };
      const turns = [[]];
      for (const part of forms[form].parts(ids, filler)) {
        const [parts, place] = [turns.at(-1), below(3)];
        if (place === 0 && parts.length > 0) turns.push([part]);
        else if (place === 1 && part.text && parts.at(-1)?.text) parts.at(-1).text += part.text;
        else parts.push(part);
      }
      const system = 'An example:\n<item>x</item>\n1. x\n{"rows": [1, 2]}\n';
      const request = { dialect, model: form + below(2), system, turns, schema: resultsSchema(count) };
      Object.assign(request, { tool: below(2) > 0, stream: below(2) > 0 });
      const reply = await ask(proxy, request);

      const about = JSON.stringify({ request, bad, error: reply.error });
      const good = ids.filter((id) => !bad.everywhere.includes(id));
      assert.equal(reply.status, good.length === count ? 200 : 422, about);
      assert.deepEqual(reply.answer ?? reply.error.partial, { results: resultsFor(good) }, about);
      assert.deepEqual(reply.error?.failed_items ?? [], bad.everywhere, about);
      const answered = calls.filter((call) => !defeats(call)).flatMap((call) => call.ids);
      assert.deepEqual(
        answered.sort((a, b) => a - b),
        good,
        about,
      );
      for (const call of calls.splice(0)) {
        assert.ok(call.model === "first" || call.ids.length === 1, about);
        assert.ok(
          [system, ...fillers].every((text) => call.prompt.includes(text)),
          about,
        );
        assert.doesNotMatch(call.request.text, /"(text|content|parts)":(""|\[\])/, about);
      }
    }
  });
});
