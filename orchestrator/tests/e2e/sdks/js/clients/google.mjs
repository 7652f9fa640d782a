import { GoogleGenAI } from "@google/genai";
import { SCHEMA, joined } from "./index.mjs";

export class Gemini {
  model = "gemini-3-flash-preview";
  connect() {
    return new GoogleGenAI({ vertexai: false });
  }
  models = async () => (await this.sdk.models.list()).page;
  say(text) {
    this.history.push({ role: "user", parts: [{ text }] });
  }
  answer(results) {
    const parts = results.map(([id, output]) => ({ functionResponse: { id, name: "add", response: { output } } }));
    this.history.push({ role: "user", parts });
  }
  async generate(stream) {
    const config = { tools: [{ functionDeclarations: [{ name: "add", parameters: SCHEMA }] }] };
    const request = { model: this.model, contents: this.history, config };
    const chunks = stream
      ? await Array.fromAsync(await this.sdk.models.generateContentStream(request))
      : [await this.sdk.models.generateContent(request)];
    const contents = chunks.map((chunk) => chunk.candidates[0].content);
    this.history.push(...contents);
    const parts = contents.flatMap((content) => content.parts);
    const { candidates, usageMetadata } = chunks.at(-1);
    return {
      text: joined(parts.filter((part) => !part.thought), "text"),
      finish: candidates[0].finishReason,
      tokens: [usageMetadata.promptTokenCount, usageMetadata.candidatesTokenCount],
      reasoning: joined(parts.filter((part) => part.thought), "text"),
      calls: parts.flatMap((part) => part.functionCall ?? []).map((call) => [call.id, call.args]),
    };
  }
  // This SDK has one class of error, so this tells by the status what Python's tells by the class.
  describe(error) {
    if (error.name !== "ApiError") return String(error);
    const { status } = JSON.parse(error.message.slice(error.message.indexOf("{"))).error;
    return `${error.status < 500 ? "ClientError" : "ServerError"}:${status}`;
  }
}

export class Vertex extends Gemini {
  connect() {
    return new GoogleGenAI({ vertexai: true });
  }
}

// Sends only what is new, and names the interaction before it.
export class Interactions extends Gemini {
  say(text) {
    this.history.push({ type: "user_input", content: [{ type: "text", text }] });
  }
  answer(results) {
    this.history.push(...results.map(([id, result]) => ({ type: "function_result", call_id: id, result })));
  }
  async generate(stream) {
    const { interactions } = this.sdk;
    const tools = [{ type: "function", name: "add", parameters: SCHEMA }];
    const request = { model: this.model, input: this.history, tools, previous_interaction_id: this.previous };
    let interaction = await interactions.create({ ...request, stream });
    let streamed;
    if (stream) {
      const events = await Array.fromAsync(interaction);
      streamed = joined(events.flatMap((event) => event.delta ?? []), "text");
      interaction = await interactions.get(events.at(-1).interaction.id);
    }
    [this.history, this.previous] = [[], interaction.id];
    const { steps, usage, status } = interaction;
    return {
      text: streamed ?? interaction.output_text,
      finish: status,
      tokens: [usage.total_input_tokens, usage.total_output_tokens],
      reasoning: joined(steps.flatMap((step) => step.summary ?? []), "text"),
      calls: steps.filter((step) => step.type === "function_call").map((step) => [step.id, step.arguments]),
    };
  }
}
