/**
 * vitest sets a fixture of a file or a worker up within the first test that uses it, and has no
 * hook for that. So this reaches into its table of fixtures, or that test would get the blame.
 */

import { test } from "vitest";

type Setup = (context: unknown, use: (value: unknown) => Promise<void>) => Promise<void>;
/** Enters the scope of that width, and gives the way back. */
type Enter = (width: "file" | "worker") => Promise<() => Promise<void>>;

interface Fixture {
  scope: "test" | "file" | "worker";
  value: unknown;
  /** The one that it overrides, and may build on. */
  parent?: Fixture;
}

interface Fixtures {
  get: (this: Fixtures, suite: unknown) => Map<string, Fixture>;
}

let isDone = false;

/** Call it while vitest collects tests. */
export function surroundWideFixtures(enter: Enter): void {
  if (isDone) return;
  isDone = true;
  const extended = test.extend({});
  const key = Object.getOwnPropertySymbols(extended).find((it) => it.description === "kChainableContext");
  const chain = key && (Reflect.get(extended, key) as { getFixtures?: () => Fixtures | undefined });
  const fixtures = chain?.getFixtures?.();
  // With a vitest that is built otherwise, such fixtures must be used in `beforeAll` first.
  if (typeof fixtures?.get !== "function") return;

  const prototype = Object.getPrototypeOf(fixtures) as Fixtures;
  const { get } = prototype;
  const seen = new WeakSet<Fixture>();
  const surround = (fixture: Fixture | undefined): void => {
    if (!fixture || seen.has(fixture)) return;
    seen.add(fixture);
    surround(fixture.parent);
    const { scope, value } = fixture;
    if (scope !== "test" && typeof value === "function") {
      fixture.value = within(() => enter(scope), value as Setup);
    }
  };
  prototype.get = function (suite) {
    const table = get.call(this, suite);
    table.forEach(surround);
    return table;
  };
}

/** The teardown needs no such care: vitest runs it when only the fixture's own scope is left. */
function within(enter: () => ReturnType<Enter>, setup: Setup): Setup {
  return async (context, use) => {
    const leave = await enter();
    let left: Promise<void> | undefined;
    try {
      await setup(context, async (value) => {
        await (left ??= leave());
        await use(value);
      });
    } finally {
      await (left ??= leave());
    }
  };
}
