import OpenAI from "openai";
import { SCHEMA, joined } from "./index.mjs";

class Failed extends Error {}

export class Chat {
  model = "gpt-4.1";
  connect() {
    return new OpenAI({ maxRetries: 0 });
  }
  models = async () => (await this.sdk.models.list()).data;
  say(content) {
    this.history.push({ role: "user", content });
  }
  answer(results) {
    this.history.push(...results.map(([id, content]) => ({ role: "tool", tool_call_id: id, content })));
  }
  async generate(stream) {
    const tools = [{ type: "function", function: { name: "add", parameters: SCHEMA } }];
    const request = { model: this.model, messages: this.history, tools };
    let completion, reasoning;
    if (stream) {
      const events = this.sdk.chat.completions.stream({ ...request, stream_options: { include_usage: true } });
      reasoning = "";
      events.on("chunk", (chunk) => (reasoning += chunk.choices[0]?.delta.reasoning_content ?? ""));
      completion = await events.finalChatCompletion();
    } else {
      completion = await this.sdk.chat.completions.create(request);
    }
    const [{ message, finish_reason }] = completion.choices;
    this.history.push(message);
    return {
      text: message.content,
      finish: finish_reason,
      tokens: [completion.usage.prompt_tokens, completion.usage.completion_tokens],
      reasoning: reasoning ?? message.reasoning_content,
      calls: message.tool_calls?.map((call) => [call.id, JSON.parse(call.function.arguments)]),
    };
  }
  describe(error) {
    return error instanceof Failed ? error.message : error.constructor.name;
  }
}

export class Azure extends Chat {
  async connect() {
    const { AzureOpenAI } = await import("openai");
    return new AzureOpenAI({ maxRetries: 0 });
  }
}

export class OnBedrock extends Chat {
  model = "openai.gpt-oss-120b";
  async connect() {
    const { bedrock } = await import("openai/providers/bedrock/aws");
    return new OpenAI({ maxRetries: 0, provider: bedrock() });
  }
}

export class VertexChat extends Chat {
  model = "google/gemini-3-flash-preview";
  models = null;
  async connect() {
    const { GoogleAuth } = await import("google-auth-library");
    const auth = new GoogleAuth({ scopes: "https://www.googleapis.com/auth/cloud-platform" });
    const place = `projects/${await auth.getProjectId()}/locations/global`;
    const baseURL = `https://aiplatform.googleapis.com/v1/${place}/endpoints/openapi`;
    return new OpenAI({ maxRetries: 0, baseURL, apiKey: await auth.getAccessToken() });
  }
}

// Sends the whole history each time, with its reasoning encrypted.
export class Responses extends Chat {
  answer(results) {
    this.history.push(...results.map(([id, output]) => ({ type: "function_call_output", call_id: id, output })));
  }
  async generate(stream) {
    const tools = [{ type: "function", name: "add", parameters: SCHEMA, strict: false }];
    const response = await this.create(stream, { model: "gpt-5", input: this.history, tools, store: false });
    const ofType = (type) => response.output.filter((item) => item.type === type);
    return {
      text: joined(ofType("message").flatMap((item) => item.content), "text"),
      finish: response.status,
      tokens: [response.usage.input_tokens, response.usage.output_tokens],
      reasoning: joined(ofType("reasoning").flatMap((item) => item.summary), "text"),
      calls: ofType("function_call").map((item) => [item.call_id, JSON.parse(item.arguments)]),
    };
  }
  async create(stream, request) {
    const { responses } = this.sdk;
    const response = await (stream ? responses.stream(request).finalResponse() : responses.create(request));
    if (response.error) throw new Failed(response.error.code);
    this.history.push(...response.output);
    return response;
  }
}

// Sends only what is new, on one WebSocket.
export class ResponsesSocket extends Responses {
  async create(_stream, request) {
    const { ResponsesWS } = await import("openai/resources/responses/ws");
    this.socket ??= new ResponsesWS(this.sdk);
    const completed = this.socket.emitted("response.completed");
    this.socket.send({ type: "response.create", previous_response_id: this.previous, ...request });
    const { response } = await completed;
    [this.history, this.previous] = [[], response.id];
    return response;
  }
  close() {
    this.socket.close();
  }
}
