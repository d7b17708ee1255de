// Ways to change a request that looped, all of which keep its model and sampling settings.
import { createHash } from "node:crypto";

const comment = (number) => `<!-- ${createHash("md5").update(`${number}`).digest("hex").slice(0, 16)} -->\n`;
const warning = "Do not repeat yourself. Give each item once, then stop.";

const edited = (index, edit) => (messages, number) =>
  messages.map((message, at) =>
    at === index ? { ...message, content: edit(message.content, number) } : message,
  );

// Each takes the system and the user message, the request's number, and the text that looped.
export const perturbations = {
  "the same request": (messages) => messages,
  "nonce before the system prompt": edited(0, (text, number) => comment(number) + text),
  "nonce before the user's text": edited(1, (text, number) => comment(number) + text),
  "nonce after the user's text": edited(1, (text, number) => text + comment(number)),
  "warning after the user's text": edited(1, (text) => `${text}\n\n${warning}`),
  "the loop shown, then the warning": (messages, _, looped) => [
    ...messages,
    { role: "assistant", content: looped.slice(0, 120) },
    { role: "user", content: `That answer got stuck. ${warning}` },
  ],
};
