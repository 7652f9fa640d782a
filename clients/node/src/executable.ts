import { accessSync, constants, statSync } from "node:fs";
import { delimiter, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { BacklotError } from "./errors.js";

/** `BACKLOT_BIN`, or else the one that came with this package, or else the one on `PATH`. */
export function findExecutable(): string {
  const chosen = process.env.BACKLOT_BIN;
  const packaged = fileURLToPath(new URL("../libexec/backlot", import.meta.url));
  const found = chosen ? which(chosen) : (which(packaged) ?? which("backlot"));
  if (found) return found;
  throw new BacklotError(
    chosen
      ? `BACKLOT_BIN is ${chosen}, which is not an executable`
      : "there is no backlot executable; install the npm tarball, or set BACKLOT_BIN",
  );
}

function which(name: string): string | undefined {
  const folders = name.includes("/") ? ["."] : (process.env.PATH ?? "").split(delimiter);
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
