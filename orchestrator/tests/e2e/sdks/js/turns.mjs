// A text turn and a tool turn, first whole and then streamed. It prints what turns.py prints.
import assert from "node:assert";
import { connect } from "./clients/index.mjs";

const client = await connect(process.argv[2]);
if (client.models) assert((await client.models()).length > 0, "no model is listed");
for (const stream of [false, true]) {
  client.say("Hello");
  let said = await client.generate(stream);
  console.log(`text: ${said.text} (${said.tokens.join(", ")}) ${said.finish}`);

  client.say("Add these up");
  said = await client.generate(stream);
  const sums = said.calls.map(([, { a, b }]) => `{'a': ${a}, 'b': ${b}}`);
  console.log(`tools: ${said.reasoning} [${sums.join(", ")}] ${said.finish}`);

  client.answer(said.calls.map(([id, { a, b }]) => [id, `sum=${a + b}`]));
  console.log("then:", (await client.generate(stream)).text);
}
client.close?.();
