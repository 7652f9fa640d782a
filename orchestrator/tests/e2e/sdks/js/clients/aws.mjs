import { BedrockRuntimeClient, ConverseCommand, ConverseStreamCommand } from "@aws-sdk/client-bedrock-runtime";
import { SCHEMA, joined } from "./index.mjs";

export class Converse {
  connect() {
    return new BedrockRuntimeClient({ maxAttempts: 1 });
  }
  async models() {
    const { BedrockClient, ListFoundationModelsCommand } = await import("@aws-sdk/client-bedrock");
    const listing = new ListFoundationModelsCommand({ byOutputModality: "TEXT" });
    return (await new BedrockClient().send(listing)).modelSummaries;
  }
  say(text) {
    this.history.push({ role: "user", content: [{ text }] });
  }
  answer(results) {
    const content = results.map(([toolUseId, text]) => ({ toolResult: { toolUseId, content: [{ text }] } }));
    this.history.push({ role: "user", content });
  }
  async generate(stream) {
    const toolConfig = { tools: [{ toolSpec: { name: "add", inputSchema: { json: SCHEMA } } }] };
    const request = { modelId: "amazon.nova-pro-v1:0", messages: this.history, toolConfig };
    const { output, stopReason, usage } = stream
      ? await gather(await this.sdk.send(new ConverseStreamCommand(request)))
      : await this.sdk.send(new ConverseCommand(request));
    this.history.push(output.message);
    const each = (key) => output.message.content.flatMap((block) => block[key] ?? []);
    return {
      text: each("text").join(""),
      finish: stopReason,
      tokens: [usage.inputTokens, usage.outputTokens],
      reasoning: joined(each("reasoningContent").map((block) => block.reasoningText), "text"),
      calls: each("toolUse").map((call) => [call.toolUseId, call.input]),
    };
  }
  describe(error) {
    return error.name;
  }
}

// Puts a stream's events together as the response that `Converse` would have given.
async function gather({ stream }) {
  const [content, response] = [[], {}];
  for await (const event of stream) {
    const piece = event.contentBlockStart ?? event.contentBlockDelta;
    if (piece) extend((content[piece.contentBlockIndex] ??= {}), piece.start ?? piece.delta);
    Object.assign(response, event.messageStop, event.metadata);
  }
  for (const block of content) {
    if (block.toolUse) block.toolUse.input = JSON.parse(block.toolUse.input);
    if (block.reasoningContent) block.reasoningContent = { reasoningText: block.reasoningContent };
  }
  return { ...response, output: { message: { role: "assistant", content } } };
}

function extend(whole, piece) {
  for (const [key, value] of Object.entries(piece)) {
    if (typeof value === "object") extend((whole[key] ??= {}), value);
    else whole[key] = (whole[key] ?? "") + value;
  }
}
