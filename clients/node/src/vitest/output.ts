import { Buffer } from "node:buffer";
import type { Writable } from "node:stream";
import type { Stream } from "../inside.js";

const WITHHELD = "[withheld by backlot, since it may hold a credential]\n";
const watched = new WeakSet<Writable>();

/** Tells `listener` what this process prints, and holds it back unless that gives true. */
export function watchOutput(listener: (stream: Stream, text: string) => boolean): void {
  // vitest gives `console` streams of its own.
  const { _stdout, _stderr } = console as { _stdout?: Writable; _stderr?: Writable };
  const streams = { stdout: [process.stdout, _stdout], stderr: [process.stderr, _stderr] };
  for (const name of ["stdout", "stderr"] as const) {
    for (const stream of streams[name]) {
      if (!stream || watched.has(stream)) continue;
      watched.add(stream);
      const write = stream.write.bind(stream) as (...all: unknown[]) => boolean;
      stream.write = (chunk: string | Uint8Array, ...others: unknown[]) => {
        const text = typeof chunk === "string" ? chunk : Buffer.from(chunk).toString();
        return write(listener(name, text) ? chunk : WITHHELD, ...others);
      };
    }
  }
}
