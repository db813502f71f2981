// A conversation through Vercel's AI SDK. It prints what it was told, as JSON.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, streamText } from "ai";

const [baseURL, apiKey] = process.argv.slice(1);
const dago = createOpenAI({ baseURL, apiKey });
const messages = [];
const told = [];

async function turn(message, { streamed, model = dago("helper") }) {
  messages.push(message);
  const errors = [];
  const request = { model, messages, onError: ({ error }) => errors.push(error) };
  const result = streamed ? streamText(request) : await generateText(request);
  const content = await result.content;
  messages.push(...(await result.response).messages);
  told.push({ text: await result.text, finish: await result.finishReason, errors: errors.length });
  return content;
}

const user = (content) => ({ role: "user", content });

for (const streamed of [false, true]) {
  await turn(user("Look."), { streamed });
  const content = await turn(user("Send."), { streamed });
  const { approvalId } = content.find((part) => part.type === "tool-approval-request");
  const answer = { type: "tool-approval-response", approvalId, providerExecuted: true };
  await turn({ role: "tool", content: [{ ...answer, approved: streamed }] }, { streamed });
}
for (const streamed of [false, true]) {
  messages.length = 0;
  await turn(user("Look."), { streamed, model: dago.chat("helper") });
}
messages.length = 0;
await turn(user("Fail."), { streamed: false }).catch((error) => told.push(error.data.error.code));
for (const model of [dago.chat("helper"), dago("helper")]) {
  messages.length = 0;
  await turn(user("Fail."), { streamed: true, model }).catch(() => told.push({ finish: "error" }));
}
console.log(JSON.stringify(told));
