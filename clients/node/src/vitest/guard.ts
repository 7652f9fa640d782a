import type { TestProject } from "vitest/node";
import { Invalid } from "../errors.js";
import { RUNNER } from "./names.js";

/** A global setup. vitest calls only the plug-ins of projects, which need not include the root's. */
export default function refuseToRunUnaudited({ vitest }: TestProject): void {
  if (vitest.projects.some((project) => project.config.runner !== RUNNER)) {
    throw new Invalid("no project has backlot's plug-in; add `backlot()` to the `plugins` of one");
  }
}
