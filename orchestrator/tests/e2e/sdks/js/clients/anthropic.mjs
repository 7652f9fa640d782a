import { SCHEMA, joined } from "./index.mjs";

const OPTIONS = { maxRetries: 0 };

export class Messages {
  model = "claude-sonnet-4-5";
  async connect() {
    return new (await import("@anthropic-ai/sdk")).Anthropic(OPTIONS);
  }
  models = async () => {
    const messages = [{ role: "user", content: "How long is this?" }];
    const { input_tokens } = await this.sdk.messages.countTokens({ model: this.model, messages });
    return input_tokens > 0 ? (await this.sdk.models.list()).data : [];
  };
  say(content) {
    this.history.push({ role: "user", content });
  }
  answer(results) {
    this.say(results.map(([id, content]) => ({ type: "tool_result", tool_use_id: id, content })));
  }
  async generate(stream) {
    const request = {
      model: this.model,
      max_tokens: 2048,
      thinking: { type: "enabled", budget_tokens: 1024 },
      messages: this.history,
      tools: [{ name: "add", input_schema: SCHEMA }],
    };
    const { messages } = this.sdk;
    const { content, stop_reason, usage } = await (stream
      ? messages.stream(request).finalMessage()
      : messages.create(request));
    this.history.push({ role: "assistant", content });
    return {
      text: joined(content, "text"),
      finish: stop_reason,
      tokens: [usage.input_tokens, usage.output_tokens],
      reasoning: joined(content, "thinking"),
      calls: content.filter((block) => block.type === "tool_use").map((block) => [block.id, block.input]),
    };
  }
  describe(error) {
    return error.constructor.name;
  }
}

export class OnBedrock extends Messages {
  model = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";
  models = null;
  async connect() {
    return new (await import("@anthropic-ai/bedrock-sdk")).AnthropicBedrock(OPTIONS);
  }
}

export class OnMantle extends OnBedrock {
  model = "anthropic.claude-sonnet-4-5";
  async connect() {
    return new (await import("@anthropic-ai/bedrock-sdk")).AnthropicBedrockMantle(OPTIONS);
  }
}

export class OnVertex extends Messages {
  models = null;
  async connect() {
    return new (await import("@anthropic-ai/vertex-sdk")).AnthropicVertex(OPTIONS);
  }
}
