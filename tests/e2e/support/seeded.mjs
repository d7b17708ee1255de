import { createHash } from "node:crypto";

/** Choices that are the same on every run. */
export function seeded(seed) {
  let drawn = 0;
  const fraction = () => createHash("sha256").update(`${seed},${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const below = (count) => Math.floor(fraction() * count);
  return {
    fraction,
    below,
    chance: (share) => fraction() < share,
    pick: (items) => items[below(items.length)],
  };
}
