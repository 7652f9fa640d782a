/** The program under test. It knows nothing of backlot, and calls the vendors' real host names. */

import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { createClient } from "@redis/client";
import { generateText, Output, stepCountIs, tool } from "ai";
import { z } from "zod";

const weather = tool({
  description: "Today's weather in a city",
  inputSchema: z.object({ city: z.string() }),
  async execute({ city }) {
    const response = await fetch(`https://api.weather.example/today?city=${encodeURIComponent(city)}`);
    return await response.json();
  },
});

export async function ask(prompt: string): Promise<string> {
  const model = openai("gpt-4.1");
  return (await generateText({ model, prompt, tools: { weather }, stopWhen: stepCountIs(5) })).text;
}

export async function triage(ticket: string) {
  const schema = z.object({ team: z.enum(["billing", "support"]), urgent: z.boolean() });
  const model = anthropic("claude-sonnet-4-5");
  return (await generateText({ model, prompt: ticket, output: Output.object({ schema }) })).output;
}

export async function askOnce(prompt: string): Promise<string> {
  const redis = await createClient().connect();
  try {
    const answer = (await redis.get(prompt)) ?? (await ask(prompt));
    await redis.set(prompt, answer);
    return answer;
  } finally {
    await redis.close();
  }
}
