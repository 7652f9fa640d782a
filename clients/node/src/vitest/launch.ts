/** Replaces vitest with `backlot exec --control -- vitest`. */

import { realpathSync } from "node:fs";
import { basename, delimiter, resolve } from "node:path";
import type { Vitest } from "vitest/node";
import { BacklotError, Invalid } from "../errors.js";
import { findExecutable } from "../executable.js";
import { encode } from "../json.js";
import type { Settings } from "../tables.js";
import { isWithin, reportGlobs } from "./reports.js";

/** Beside these, any top-level key of a scenario. Relative paths start at `folder`. */
export interface Options extends Settings {
  /** The vendors that get a fake and a key. The default is openai, anthropic and gemini. */
  fakes?: readonly string[];
  /** Programs from outside `/usr` that tests start. */
  programs?: readonly string[];
  /** The one folder that the sandbox sees, from vitest's `root`, which is the default. */
  folder?: string;
  /** Globs for more files to copy out. */
  copyOut?: readonly string[];
  /** When everything waits, jump to the next deadline. */
  skipTime?: boolean;
  /** A folder for backlot's own results. */
  out?: string;
  /** Decides where faults with a probability hit. */
  seed?: number;
}

const DEFAULT_FAKES = ["openai", "anthropic", "gemini"];
/** The caller's variables that steer Node, vitest and their output, and hold no secret. */
const PASSED_VARIABLES = [
  ...["CI", "COLUMNS", "FORCE_COLOR", "GITHUB_ACTIONS", "LANG", "LC_ALL", "NO_COLOR", "TERM", "TZ"],
  ...["NODE_ENV", "NODE_NO_WARNINGS", "NODE_OPTIONS", "UPDATE_SNAPSHOT", "VITEST_MAX_WORKERS"],
];
/** Names the folders of package scripts that the caller had on `PATH`. */
const SCRIPTS_VARIABLE = "BACKLOT_VITEST_SCRIPTS";
const ESBUILD = {
  kind: "process-leak",
  matches: "(^|/)esbuild --service=",
  reason: "esbuild's helper lives as long as Node",
};

export async function restartInSandbox(vitest: Vitest, options: Options): Promise<void> {
  const { fakes = DEFAULT_FAKES, programs = [], folder = ".", copyOut = [], ...rest } = options;
  const { skipTime, out, seed, ...settings } = rest;
  if (!process.execve) throw new BacklotError("backlot's plug-in needs Node 22.15 or later");
  const [here, executable, script] = [process.cwd(), findExecutable(), vitestScript()];
  const root = resolve(vitest.config.root, folder);
  const project = isWithin(root, here) ? here : root;
  if (!isWithin(here, project)) {
    throw new Invalid(`backlot shows the sandbox one folder, so run vitest from ${root}`);
  }
  settings.fake = { ...Object.fromEntries(fakes.map((name) => [name, {}])), ...settings.fake };
  settings.allow = [...(settings.allow ?? []), ESBUILD];
  const needed = [process.execPath, ...[script, executable].filter((it) => !isWithin(it, project))];
  const flags = [
    `--settings=${encode(settings)}`,
    ...[...needed, ...programs].map((program) => `--program=${program}`),
    ...variables(project, executable).map((setting) => `--env=${setting}`),
    ...[...(await reportGlobs(vitest, project)), ...copyOut].map((glob) => `--copy-out=${glob}`),
    ...(skipTime ? ["--skip-time"] : []),
    ...(out === undefined ? [] : [`--out=${out}`]),
    ...(seed === undefined ? [] : [`--seed=${seed}`]),
  ];
  const command = [process.execPath, ...process.execArgv, script, ...vitestArguments(vitest)];
  if (here !== project) command.unshift("sh", "-c", 'cd "$0" && exec "$@"', here);
  process.chdir(project);
  makeOutputBlocking();
  // With no process in between, whatever ends "vitest" ends the sandbox.
  process.execve(executable, [executable, "exec", "--control", ...flags, "--", ...command], {
    ...process.env,
  });
}

/** Lets tests start the scripts of packages by name, as they can under `npm test`. */
export function restorePath(): void {
  const scripts = process.env[SCRIPTS_VARIABLE];
  if (scripts) process.env.PATH = [scripts, process.env.PATH].join(delimiter);
  Reflect.deleteProperty(process.env, SCRIPTS_VARIABLE);
}

/** Node has made its pipes non-blocking, and would undo that only at its exit. */
function makeOutputBlocking(): void {
  for (const stream of [process.stdout, process.stderr]) {
    (stream as { _handle?: { setBlocking?: (on: boolean) => void } })._handle?.setBlocking?.(true);
  }
}

function vitestScript(): string {
  const script = process.argv[1] && realpathSync(process.argv[1]);
  if (script && basename(script) === "vitest.mjs") return script;
  throw new BacklotError(
    "backlot can start only vitest's own command in a sandbox; run `vitest`, " +
      "or put this program under `backlot exec --control`",
  );
}

function vitestArguments(vitest: Vitest): string[] {
  const given = process.argv.slice(2);
  if (!vitest.config.watch) return given;
  if (given.some((word) => ["watch", "dev", "-w", "--watch"].includes(word))) {
    throw new Invalid("the sandbox does not see later edits, so vitest cannot watch in it");
  }
  return [...given, "--run"];
}

function variables(project: string, executable: string): string[] {
  const isScripts = (it: string) => it.endsWith("/node_modules/.bin") && isWithin(it, project);
  const scripts = (process.env.PATH ?? "").split(delimiter).filter(isScripts);
  const passed = PASSED_VARIABLES.filter((name) => name in process.env);
  return [
    ...passed.map((name) => `${name}=${process.env[name] ?? ""}`),
    `${SCRIPTS_VARIABLE}=${scripts.join(delimiter)}`,
    // For a `Sandbox` within a test.
    `BACKLOT_BIN=${executable}`,
  ];
}
