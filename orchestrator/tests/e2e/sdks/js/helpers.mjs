// Embeddings through each SDK, and Anthropic's own tool loop.
import assert from "node:assert";
import { Anthropic } from "@anthropic-ai/sdk";
import { betaTool } from "@anthropic-ai/sdk/helpers/beta/json-schema";
import { BedrockRuntimeClient, InvokeModelCommand } from "@aws-sdk/client-bedrock-runtime";
import { GoogleGenAI } from "@google/genai";
import { AzureOpenAI, OpenAI } from "openai";
import { SCHEMA } from "./clients/index.mjs";

const text = "the red fox";
const ofOpenAi = async (sdk) =>
  (await sdk.embeddings.create({ model: "text-embedding-3-small", input: text, dimensions: 256 })).data[0].embedding;
const ofGoogle = async (vertexai, model) => {
  const request = { model, contents: text, config: { outputDimensionality: 256 } };
  return (await new GoogleGenAI({ vertexai }).models.embedContent(request)).embeddings[0].values;
};
const titan = { modelId: "amazon.titan-embed-text-v2:0", body: JSON.stringify({ inputText: text, dimensions: 256 }) };
const vectors = [
  await ofOpenAi(new OpenAI()),
  await ofOpenAi(new AzureOpenAI()),
  await ofGoogle(false, "gemini-embedding-001"),
  await ofGoogle(true, "text-embedding-005"),
  JSON.parse((await new BedrockRuntimeClient().send(new InvokeModelCommand(titan))).body.transformToString()).embedding,
];
for (const vector of vectors) {
  assert.equal(vector.length, 256);
  assert(Math.abs(vector.reduce((sum, number, at) => sum + number * vectors[0][at], 0) - 1) < 1e-4);
}

const add = betaTool({ name: "add", description: "Adds", inputSchema: SCHEMA, run: ({ a, b }) => `sum=${a + b}` });
const messages = [{ role: "user", content: "1+2?" }];
const request = { model: "claude-sonnet-4-5", max_tokens: 99, tools: [add], messages };
console.log((await new Anthropic().beta.messages.toolRunner(request)).content[0].text);
