import { fileURLToPath } from "node:url";

export const RUNNER = fileURLToPath(new URL("runner.js", import.meta.url));
export const GUARD = fileURLToPath(new URL("guard.js", import.meta.url));

/** Set while tests run, so that a vitest which a test starts stays a part of that test. */
export const AUDITED_BY_PARENT = "BACKLOT_VITEST_AUDITING";
