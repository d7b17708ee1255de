// Shared by the mock APIs.
import assert from "node:assert/strict";

export function only(object, allowed) {
  const names = allowed.split(" ");
  for (const key of Object.keys(object)) assert.ok(names.includes(key), `unknown field ${key}`);
}

/** In pieces of four characters, as a stream has it. */
export const pieces = (text = "") => text.match(/.{1,4}/gsu) ?? [];

let issued = 0;
export const newId = (prefix) => `${prefix}_${++issued}`;

/** Each API accepts only its own, and only with the text that it signed. */
export const signature = (api, text) => Buffer.from(`signed by ${api}: ${text}`).toString("base64");

export const tokens = { input: 11, output: 7 };
