import type { ChildProcess } from "node:child_process";
import { Sandbox } from "backlot";
import { current, test as base } from "backlot/vitest";
import { aroundEach, beforeAll, describe, expect } from "vitest";
import { chat, end, sleeper } from "./support.js";

// eslint-disable-next-line no-empty-pattern
async function withSleeper({}, use: (child: ChildProcess) => Promise<void>): Promise<void> {
  const child = sleeper();
  await use(child);
  await end(child);
}

const test = base.extend<{ ofFile: ChildProcess; ofWorker: ChildProcess; ofTest: ChildProcess }>({
  ofFile: [withSleeper, { scope: "file" }],
  ofWorker: [withSleeper, { scope: "worker" }],
  ofTest: [withSleeper, { auto: true }],
});

test.for([1, 2])("passed: wider fixtures outlive test %i", (_, { ofFile, ofWorker }) => {
  expect([ofFile.kill(0), ofWorker.kill(0)]).toEqual([true, true]);
});

describe("a tidy group", () => {
  let child: ChildProcess;
  beforeAll(async () => {
    await current().openai.reply({ text: "from the group", times: 2 });
    child = sleeper();
    return () => end(child);
  });
  aroundEach(async (run) => {
    const own = sleeper();
    await run();
    await end(own);
  });

  test("passed: shares its process and its script", { repeats: 1 }, async () => {
    expect([child.kill(0), await chat()]).toEqual([true, "from the group"]);
  });
});

describe("an untidy group", () => {
  beforeAll(() => void sleeper());

  test("passed: is not to blame for its group", async ({ backlot }) => {
    await backlot.openai.reply("fine");
    expect(await chat()).toBe("fine");
  });
});

test("passed: a sandbox within the sandbox", async () => {
  const result = await Sandbox.with({ files: { a: "b" }, sandbox: { trace: false } }, (box) => box.run("cat a"));
  expect(result.stdout).toBe("b");
});
