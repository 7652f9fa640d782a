// LangChain indexes ten documents, retrieves one for each question, and has the model answer from the last.
import { MemoryVectorStore } from "@langchain/classic/vectorstores/memory";
import { ChatOpenAI, OpenAIEmbeddings } from "@langchain/openai";

const LIBRARY = [
  ["Sourdough bread rises because the starter holds wild yeast.", "What makes bread rise, is it the yeast?"],
  ["The lighthouse keeper trims the lamp before every storm.", "Who looks after the lamp in the lighthouse?"],
  ["Invoices are due thirty days after the end of the month.", "When are the invoices due?"],
  ["A violin has four strings, which are tuned in fifths.", "How are the strings of a violin tuned?"],
  ["The backup runs at midnight and is kept for a week.", "How long is the backup kept?"],
  ["Tomatoes need six hours of sun and water at the roots.", "How much sun do the tomatoes need?"],
  ["The train to the airport leaves from platform nine.", "Which platform is for the airport?"],
  ["Penguins huddle in the winter to keep their eggs warm.", "Why do penguins huddle?"],
  ["A glacier moves a few metres each year under its own weight.", "How fast does a glacier move?"],
  ["The spare key to the shed is under the blue flowerpot.", "Where is the key to the shed?"],
];

const embeddings = new OpenAIEmbeddings({ model: "text-embedding-3-small" });
const texts = LIBRARY.map(([text]) => text);
const retriever = (await MemoryVectorStore.fromTexts(texts, {}, embeddings)).asRetriever(1);
let [right, found] = [0, ""];
for (const [text, question] of LIBRARY) {
  [{ pageContent: found }] = await retriever.invoke(question);
  right += found === text;
}
console.log(`${right} of ${LIBRARY.length} found`);
const prompt = [["system", `Answer from this: ${found}`], ["user", LIBRARY.at(-1)[1]]];
console.log((await new ChatOpenAI({ model: "gpt-4.1" }).invoke(prompt)).text);
