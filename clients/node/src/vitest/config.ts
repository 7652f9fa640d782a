/** The plug-in. Outside a sandbox it starts vitest again in one; inside, it has tests audited. */

import type { Plugin } from "vitest/config";
import type { TestProject } from "vitest/node";
import { Invalid } from "../errors.js";
import { encode } from "../json.js";
import { type Options, restartInSandbox, restorePath } from "./launch.js";
import { AUDITED_BY_PARENT, GUARD, RUNNER } from "./names.js";

export type { Options };

const SETTINGS = Symbol.for("backlot.settings");

/** Runs the suite in a sandbox, where each test is a scope that its own findings fail. */
export function backlot(options: Options = {}): Plugin {
  if (process.env[AUDITED_BY_PARENT]) return { name: "backlot" };
  return {
    name: "backlot",
    config: () => ({ test: { globalSetup: [GUARD] } }),
    // eslint-disable-next-line @typescript-eslint/no-misused-promises -- vitest awaits it
    async configureVitest({ vitest }) {
      const shared = vitest as { [SETTINGS]?: string };
      const isFirst = shared[SETTINGS] === undefined;
      if ((shared[SETTINGS] ??= encode(options)) !== encode(options)) {
        throw new Invalid("all projects share one sandbox, so give each `backlot()` the same settings");
      }
      if (!isFirst) return;
      vitest.projects.forEach(refuseWhatCannotBeAudited);
      if (!process.env.BACKLOT_CONTROL) await restartInSandbox(vitest, options);
      restorePath();
      for (const project of vitest.projects) project.config.runner = RUNNER;
    },
  };
}

function refuseWhatCannotBeAudited({ config }: TestProject): void {
  if (config.browser.enabled) throw new Invalid("backlot cannot audit tests in browser mode");
  if (config.runner) throw new Invalid("backlot brings its own `runner`, so remove that setting");
  if (config.pool !== "forks" && config.pool !== "vmForks") {
    throw new Invalid(
      `backlot tells parallel tests apart by their process, so it needs pool: "forks", not "${config.pool}"`,
    );
  }
}
