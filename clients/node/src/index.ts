/** Runs programs and tests in a throwaway sandbox with a fake internet, and names what they leak. */

export { current } from "./current.js";
export { BacklotError, Failed, Invalid, NotRun, Refused } from "./errors.js";
export { Fake, Fault, type Reply, type ReplyFunction } from "./fake.js";
export { Process } from "./process.js";
export { Sandbox, type SandboxOptions } from "./sandbox.js";
export { Scope } from "./scope.js";
export type { Command, Duration, Matcher, Rule, Settings, StepKeys, Table } from "./tables.js";
export { type Finding, Request, type Result, type Verdict } from "./values.js";
