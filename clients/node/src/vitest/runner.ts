/** Gives each test, each file, and each `describe` with hooks of its own, a scope. */

import { relative } from "node:path";
import { type RunnerTask, type RunnerTestCase, type RunnerTestSuite, TestRunner } from "vitest";
import { type Ending, type InnerScope, Inside } from "../inside.js";
import type { Verdict } from "../values.js";
import { AUDITED_BY_PARENT } from "./names.js";
import { watchOutput } from "./output.js";
import { surroundWideFixtures } from "./wide-fixtures.js";

const inside = await Inside.connect(process.env.BACKLOT_CONTROL ?? "");
process.env[AUDITED_BY_PARENT] = "1";

let file: InnerScope | undefined;

async function widen(width: "file" | "worker"): Promise<() => Promise<void>> {
  const before = inside.joined;
  await inside.join(width === "file" && file ? file : inside.root);
  return () => inside.join(before);
}

interface RunningTest {
  /** That of the present attempt, of which `retry` and `repeats` make several. */
  scope?: InnerScope | undefined;
  /** How many errors the test had before this attempt. */
  oldErrors: number;
  problems: Error[];
  verdict?: Verdict | undefined;
}

export default class AuditingRunner extends TestRunner {
  readonly #groups = new Map<RunnerTestSuite, InnerScope>();
  #test: RunningTest = { oldErrors: 0, problems: [] };

  /** Before the file and the setup files are imported, which may already start things. */
  async onBeforeCollect(paths: string[]): Promise<void> {
    watchOutput((stream, text) => {
      inside.joined.printed(stream, text);
      // The main process would print it, and the key that this test may log would fail the run.
      return !inside.joined.mayLeakCredentials;
    });
    const name = paths.map((path) => relative(this.config.root, path)).join(", ");
    file = await inside.open(name, "fixture", name);
  }

  override importFile(...all: Parameters<TestRunner["importFile"]>): unknown {
    surroundWideFixtures(widen);
    return super.importFile(...all);
  }

  override async onBeforeRunSuite(suite: RunnerTestSuite): Promise<void> {
    await super.onBeforeRunSuite(suite);
    if (suite.mode === "skip" || suite.mode === "todo" || suite.result?.state === "fail") return;
    // A process is in one scope at a time.
    for (const task of suite.tasks) task.concurrent = false;
    const hooks = TestRunner.getSuiteHooks(suite);
    if (suite === suite.file) {
      // Not through `aroundEach()`, which would set up automatic fixtures first.
      hooks.aroundEach.unshift((run, { task }) => this.#attempt(task, run));
    } else if (hooks.beforeAll.length + hooks.afterAll.length + hooks.aroundAll.length > 0) {
      this.#groups.set(suite, await inside.open(suite.fullName, "fixture", suite.file.name));
    }
  }

  /** The scope stays open, since vitest tears some fixtures down after this hook. */
  async #attempt(test: RunnerTestCase, run: () => Promise<void>): Promise<void> {
    await this.#endAttempt(test);
    this.#test.oldErrors = test.result?.errors?.length ?? 0;
    this.#test.scope = await inside.open(test.fullName, "test", test.file.name);
    await run();
    // After `context.skip()`, vitest calls nothing else for this test.
    if (isSkipped(test)) await this.#endSkippedTest(test);
  }

  /** Reporters must not hear of the skip while the audit may still fail the test. */
  async #endSkippedTest(test: RunnerTestCase): Promise<void> {
    const result = Object.assign(test.result ?? {}, { state: "run", pending: true });
    await this.#endTest(test);
    if (result.state === "run") result.state = "skip";
  }

  async #endAttempt(test: RunnerTestCase): Promise<void> {
    const { scope, oldErrors, problems } = this.#test;
    if (!scope) return;
    this.#test.scope = undefined;
    const failed = (test.result?.errors?.length ?? 0) > oldErrors;
    const partial = test.fails === true || isSkipped(test);
    const { verdict, problem } = await close(scope, { failed, partial });
    this.#test.verdict = verdict;
    if (problem) problems.push(problem);
  }

  async #endTest(test: RunnerTestCase): Promise<void> {
    await this.#endAttempt(test);
    const { problems, verdict } = this.#test;
    this.#test = { oldErrors: 0, problems: [] };
    for (const problem of problems) fail(test, problem);
    if (verdict?.status === "known" && test.result?.state === "pass") {
      const known = verdict.findings.filter((finding) => finding.disposition === "known");
      const notes = known.map((it) => it.issue ?? it.reason ?? `${it.kind}: ${it.subject}`);
      Object.assign(test.result, { state: "skip", note: `known: ${[...new Set(notes)].join("; ")}` });
    }
  }

  /** After vitest has applied `fails` and `retry`, neither of which may hide a finding. */
  // eslint-disable-next-line @typescript-eslint/no-misused-promises -- vitest awaits it
  override async onAfterRunTask(task: RunnerTask): Promise<void> {
    if (task.type === "test") await this.#endTest(task);
    super.onAfterRunTask(task);
  }

  override async onAfterRunSuite(suite: RunnerTestSuite): Promise<void> {
    const scope = suite === suite.file ? file : this.#groups.get(suite);
    this.#groups.delete(suite);
    if (scope === file) file = undefined;
    const { problem } = scope ? await close(scope, { partial: !hasRunInFull(suite) }) : {};
    if (problem) fail(suite, problem);
    await super.onAfterRunSuite(suite);
  }

  /** The scope is still open if the file could not be loaded, or all its tests were skipped. */
  // eslint-disable-next-line @typescript-eslint/no-misused-promises -- vitest awaits it
  override async onAfterRunFiles(...all: Parameters<TestRunner["onAfterRunFiles"]>): Promise<void> {
    super.onAfterRunFiles(...all);
    const { problem } = file ? await close(file, { partial: true }) : {};
    file = undefined;
    if (problem) throw problem;
  }
}

async function close(
  scope: InnerScope,
  ending: Ending,
): Promise<{ verdict?: Verdict; problem?: Error | undefined }> {
  try {
    return await inside.close(scope, ending);
  } catch (error) {
    return { problem: new Error(`backlot could not audit this: ${String(error)}`) };
  }
}

function isSkipped({ result }: RunnerTestCase): boolean {
  return result?.state === "skip" || (result as { pending?: boolean } | undefined)?.pending === true;
}

/** Otherwise a reply that is left over is no finding, as after `vitest -t`. */
function hasRunInFull(task: RunnerTask): boolean {
  const hasPassed = task.result?.state === "pass";
  return hasPassed && (task.type === "test" || task.tasks.every(hasRunInFull));
}

function fail(task: RunnerTask, { name, message, cause }: Error): void {
  const result = (task.result ??= { state: "fail" });
  const isSkipping = task.type === "test" && isSkipped(task);
  Object.assign(result, { state: "fail", pending: undefined });
  // This runner's own frames would only mislead.
  const where = task.location ? `:${task.location.line}:${task.location.column}` : "";
  const stack = `${name}: ${message}\n    at ${task.file.filepath}${where}`;
  const inner = cause instanceof Error && { name: cause.name, message: cause.message, stack: cause.stack ?? "" };
  const error = { name, message, stack, ...(inner && { cause: inner }) };
  (result.errors ??= []).push(error);
  // vitest 5 prints the errors of attempts. That of a skipped test is recorded after this.
  const attempt = isSkipping ? undefined : result.attempts?.at(-1);
  if (attempt) Object.assign(attempt, { state: "fail", errors: [...(attempt.errors ?? []), error] });
}
