import { test } from "backlot/vitest";
import { expect } from "vitest";
import { ask, askOnce, triage } from "./assistant.js";

test("a tool's result goes back to the model", async ({ backlot }) => {
  const weather = await backlot.fake("weather", {
    kind: "http",
    hosts: ["api.weather.example"],
    routes: [{ path: "/today", json: { sky: "clear" } }],
  });
  await backlot.openai.reply(
    { tool: "weather", args: { city: "Oslo" } },
    (request) => `It is ${String(JSON.parse(String(request.json.input.at(-1).output)).sky)}.`,
  );

  expect(await ask("How is Oslo?")).toBe("It is clear.");
  expect((await weather.requests).map((request) => request.path)).toEqual(["/today?city=Oslo"]);
});

test("structured output is parsed, and refused if it does not fit", async ({ backlot }) => {
  await backlot.anthropic.reply({ json: { team: "billing", urgent: true } }, { json: { team: "legal" } });

  expect(await triage("I was charged twice")).toEqual({ team: "billing", urgent: true });
  await expect(triage("I will sue")).rejects.toThrow("did not match schema");
});

test("a 429 is retried", async ({ backlot }) => {
  await backlot.openai.reply({ error: { kind: "rate_limit", retry_after: "10ms" } }, "42");

  expect(await ask("What is the answer?")).toBe("42");
  const requests = await backlot.openai.requests;
  expect(requests.map((request) => request.status)).toEqual([429, 200]);
  expect(requests.at(-1)?.json.model).toBe("gpt-4.1");
});

test("a reset connection is retried", async ({ backlot }) => {
  await backlot.fault({ fake: "openai", action: "reset", nth: 1 });
  await backlot.openai.reply("Still here.");

  expect(await ask("Hello?")).toBe("Still here.");
  expect(await backlot.openai.requests).toHaveLength(2);
});

test("the second answer comes from Redis", async ({ backlot }) => {
  await backlot.openai.reply("Paris");

  expect([await askOnce("Capital?"), await askOnce("Capital?")]).toEqual(["Paris", "Paris"]);
  expect(await backlot.openai.requests).toHaveLength(1);
});
