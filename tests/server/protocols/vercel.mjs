// Vercel's AI SDK streams up to a pause, approves it, and goes on with the conversation.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, streamText } from "ai";

const [endpoint, apiKey, prompt] = process.argv.slice(1);
const model = createOpenAI({ baseURL: `${endpoint}/v1`, apiKey })("helper");
const messages = [{ role: "user", content: prompt }];

const first = streamText({ model, messages });
for await (const part of first.fullStream) {
  if (part.type === "error") throw part.error;
}
const asked = (await first.content).find((part) => part.type === "tool-approval-request");
const answer = { approvalId: asked.approvalId, approved: true, providerExecuted: true };
messages.push(...(await first.response).messages);
messages.push({ role: "tool", content: [{ type: "tool-approval-response", ...answer }] });

// The SDK repeats a request whose connection broke, and sends nothing of its own that says so.
const second = await generateText({ model, messages, headers: { "Idempotency-Key": prompt } });
messages.push(...second.response.messages, { role: "user", content: "recall" });
const third = await generateText({ model, messages });

console.log(JSON.stringify([await first.text, second.text, third.text]));
