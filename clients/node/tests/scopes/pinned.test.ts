// Also run alone: then the whole run must pass.

import { test } from "backlot/vitest";
import { current } from "backlot";
import { beforeAll } from "vitest";

beforeAll(() => current().anthropic.reply("for the test that is skipped"));

test("skipped: before it asks", ({ skip }) => skip());

test("skipped: with a key that it is known to log", async ({ backlot }) => {
  await backlot.known({ kind: "credential-leak" });
  console.log(process.env.OPENAI_API_KEY);
});
