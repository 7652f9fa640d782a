import { Refused } from "./errors.js";
import type { Scope } from "./scope.js";

// On `process`, because a test runner may load this package more than once.
const CURRENT = Symbol.for("backlot.current");
const shared = process as { [CURRENT]?: Scope | undefined };

/** The scope of the test that is running. In `beforeAll`, that of its file or `describe`. */
export function current(): Scope {
  const scope = shared[CURRENT];
  if (scope) return scope;
  throw new Refused(
    "this needs the suite to run in a sandbox: " +
      'add `backlot()` from "backlot/vitest/config" to the `plugins` of vitest\'s configuration',
  );
}

export function setCurrent(scope: Scope | undefined): void {
  shared[CURRENT] = scope;
}
