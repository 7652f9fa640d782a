import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";

export async function chat(): Promise<string> {
  const response = await fetch("https://api.openai.com/v1/chat/completions", {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY ?? ""}`, "content-type": "application/json" },
    body: JSON.stringify({ model: "gpt-4.1", messages: [{ role: "user", content: "Hi" }] }),
  });
  const body = (await response.json()) as { choices?: { message: { content: string } }[] };
  return body.choices?.[0]?.message.content ?? `status ${response.status}`;
}

export function sleeper(): ChildProcess {
  return spawn("sleep", ["600"], { stdio: "ignore" });
}

export async function end(child: ChildProcess): Promise<void> {
  child.kill();
  await once(child, "exit");
}
