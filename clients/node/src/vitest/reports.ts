/** Works out which files vitest will write for the caller. */

import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import type { Vitest } from "vitest/node";
import { Invalid } from "../errors.js";

export function isWithin(path: string, folder: string): boolean {
  return isAbsolute(path) && relative(folder, path).split("/")[0] !== "..";
}

/** Globs for `--copy-out`, which start at `folder`. */
export async function reportGlobs(vitest: Vitest, folder: string): Promise<string[]> {
  const reports = reportPaths(vitest).map((path) => resolve(vitest.config.root, path));
  const lost = reports.find((path) => !isWithin(path, folder));
  if (lost) {
    throw new Invalid(
      `backlot copies reports only into ${folder}, so ${lost} would be lost; choose a path in that folder`,
    );
  }
  const cache = join(vitest.vite.config.cacheDir, "results.json");
  const others = [cache, ...(await snapshotPaths(vitest))].filter((path) => isWithin(path, folder));
  const escape = (path: string) => relative(folder, path).replace(/[[\]*?{}\\]/g, "\\$&");
  return [...new Set([...reports, ...others])].map(escape);
}

function reportPaths({ config }: Vitest): string[] {
  const { outputFile, coverage, reporters } = config;
  const chosen = reporters.flatMap((reporter): unknown[] => {
    const options = (Array.isArray(reporter) ? reporter[1] : {}) as Record<string, unknown> | undefined;
    return [options?.outputFile, options?.outputDir];
  });
  const paths = [
    // The reporters' default folders.
    ...[".vitest", ".vitest-reports", config.attachmentsDir],
    ...(typeof outputFile === "object" ? Object.values(outputFile) : [outputFile]),
    ...chosen,
    coverage.enabled && coverage.reportsDirectory,
  ];
  return paths.filter((path) => typeof path === "string");
}

/** A new snapshot that stayed in the sandbox would be new, and so pass, in every run. */
async function snapshotPaths(vitest: Vitest): Promise<string[]> {
  const { updateSnapshot } = vitest.config.snapshotOptions;
  if (updateSnapshot === "none") return [];
  const files = (await vitest.globTestSpecifications()).map((it) => it.moduleId);
  const folders = files.map((file) => join(dirname(file), "__snapshots__"));
  // Inline snapshots are in the test files, which only `--update` may replace.
  return updateSnapshot === "all" ? [...folders, ...files] : folders;
}
