// Everything a test needs, in one import. Each module says in its header how it is used.
//
// Run one file with: BACKSTOP_BIN=build/dev/backstop node --test tests/e2e/NAME.test.mjs
// The tests use only what node:test has in Node 18, where hooks at the top of a file are unreliable: put
// `before` and `after` inside a `describe`.
export * from "./backstop.mjs";
export * from "./mock.mjs";
export * from "./shared-data.mjs";
export * from "./simulator.mjs";
export * from "./wait.mjs";
