import { test as base } from "vitest";
import { current } from "../current.js";
import type { Scope } from "../scope.js";

/** vitest's `test` with the fixture `backlot`: this test's fakes, replies, faults and rules. */
export const test = base.extend<{ backlot: Scope }>({
  // eslint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from the pattern
  backlot: ({}, use) => use(current()),
});

export { current, test as it };
