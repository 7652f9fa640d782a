// Each name starts with the outcome that the test must have, and then a text of its failure.

import { writeFileSync } from "node:fs";
import { test } from "backlot/vitest";
import { describe, expect, vi } from "vitest";
import { chat, sleeper } from "./support.js";

test("failed: unused", ({ backlot }) => backlot.openai.reply("never asked for"));

test("failed: unscripted", async () => {
  expect(await chat()).toBe("status 400");
});

test("failed: credential-leak: in a file", () => writeFileSync("key.txt", process.env.OPENAI_API_KEY ?? ""));

test("failed: credential-leak: on stderr", () => {
  process.stderr.write(`${process.env.ANTHROPIC_API_KEY ?? ""}\n`);
});

test("failed: reply function threw", async ({ backlot }) => {
  await backlot.openai.reply(() => {
    throw new Error("out of ideas");
  });
  await chat();
});

test.fails("failed: process-leak: which `fails` does not excuse", () => {
  sleeper();
  throw new Error("expected");
});

test("failed: process-leak: which skipping does not excuse", ({ skip }) => {
  sleeper();
  skip();
});

test("skipped: with a reply left over", async ({ backlot, skip }) => {
  await backlot.openai.reply("never asked for");
  skip();
});

test("skipped: with a pinned bug", async ({ backlot }) => {
  await backlot.known({ kind: "process-leak", matches: "sleep", issue: "the sleeper" });
  sleeper();
});

test("failed: process-leak: is pinned, and gone", ({ backlot }) => backlot.known({ kind: "process-leak" }));

test("passed: with an allowed finding", async ({ backlot }) => {
  await backlot.allow({ kind: "egress", matches: "^telemetry" });
  await fetch("https://telemetry.example/").catch(() => null);
  expect(await backlot.audit()).toContainEqual(expect.objectContaining({ disposition: "allowed" }));
});

test("passed: each attempt has its own script", { retry: 1 }, async ({ backlot, task }) => {
  await backlot.openai.reply(`attempt ${task.result?.retryCount ?? 0}`);
  expect(task.result?.retryCount).toBe(1);
  expect(await chat()).toBe("attempt 1");
});

test("passed: with fake timers", async ({ backlot }) => {
  vi.useFakeTimers();
  expect((await backlot.run("echo hi")).stdout).toBe("hi\n");
  vi.useRealTimers();
});

describe("a credential", () => {
  test("passed: is in the environment", async ({ backlot }) => {
    await backlot.credential("shop", { env: "SHOP_TOKEN" });
    expect(process.env.SHOP_TOKEN).toMatch(/^blt_/);
  });

  test("passed: and then gone", () => expect(process.env.SHOP_TOKEN).toBeUndefined());
});

test.concurrent.for(["one", "two", "three"])("passed: concurrent %s", async (word, { backlot }) => {
  await backlot.openai.reply(word);
  expect(await chat()).toBe(word);
  expect(await backlot.openai.requests).toHaveLength(1);
});
