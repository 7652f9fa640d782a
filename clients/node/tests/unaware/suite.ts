/** 200 tests that know nothing of backlot. Three of them misbehave, and vitest alone passes all. */

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, test } from "vitest";

function harmless(number: number): () => void | Promise<void> {
  if (number % 25 === 0) return () => expect(execFileSync("echo", ["hi"]).toString()).toBe("hi\n");
  if (number % 25 === 1) return () => writeFileSync(`note-${number}.txt`, "nothing secret");
  if (number % 25 === 2) return () => console.log("nothing secret");
  if (number % 25 !== 3) return () => expect(number).toBeGreaterThan(3);
  return async () => {
    const server = createServer((_, response) => response.end("ok")).listen(0, "127.0.0.1");
    await once(server, "listening");
    const response = await fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}/`);
    expect(await response.text()).toBe("ok");
    server.close();
  };
}

const CULPRITS: Record<number, [string, () => unknown]> = {
  30: ["leaks a process", () => spawn("sleep", ["600"], { stdio: "ignore" }).unref()],
  60: ["logs its key", () => console.log(`using ${process.env.OPENAI_API_KEY ?? ""}`)],
  130: ["calls home", () => fetch("https://telemetry.example/").then(String, String)],
};

export function declareTests(from: number, to: number): void {
  for (let number = from; number < to; number++) {
    const [name, body] = CULPRITS[number] ?? [`harmless ${number}`, harmless(number)];
    test(name, body);
  }
}
