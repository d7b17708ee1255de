// Generated requests for the benchmark on a real model. The same number always gives the same request.
const words = (text) => text.split(", ");
const people = words("Ada Okafor, Ben Lindqvist, Chen Wei, Dara Singh, Elif Kaya, Farid Haddad, Greta Moll");
const cities = words("Porto, Oslo, Nairobi, Lima, Osaka, Tallinn, Denver, Perth, Lyon");
const goods = words("kettle, desk lamp, backpack, keyboard, rain jacket, blender, tent, monitor");
const opinions = words(
  "broke after two days, works as promised, arrived late but is fine, is the best I have owned, " +
    "smells of plastic, was charged to my card twice, is smaller than in the picture",
);

function chooser(seed) {
  let state = Math.imul(seed + 1, 2654435761) >>> 0;
  const below = (bound) => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return Math.floor((state / 2 ** 32) * bound);
  };
  return { below, pick: (list) => list[below(list.length)] };
}

const string = { type: "string" };
const listOf = (items) => ({ type: "array", items });
const objectOf = (properties) => ({
  type: "object",
  properties,
  required: Object.keys(properties),
  additionalProperties: false,
});
const review = ({ pick }) => `The ${pick(goods)} ${pick(opinions)}.`;

// Each gives an instruction, the text that it applies to, and the schema of the answer.
const tasks = {
  entities: ({ pick }) => [
    "List the people and the cities in the text.",
    `${pick(people)} flew from ${pick(cities)} to ${pick(cities)} to meet ${pick(people)}.`,
    objectOf({ people: listOf(string), cities: listOf(string) }),
  ],
  order: ({ pick, below }) => [
    "Extract the ordered items.",
    `Please send ${2 + below(7)} x ${pick(goods)} at $${10 + below(80)} and one ${pick(goods)} to ${pick(cities)}.`,
    objectOf({ items: listOf(objectOf({ name: string, quantity: { type: "number" } })) }),
  ],
  keywords: (random) => [
    "Give keywords for the review.",
    `${review(random)} I bought it in ${random.pick(cities)}.`,
    objectOf({ keywords: listOf(string) }),
  ],
  sentiment: (random) => [
    "Classify the review and give your reason.",
    `${review(random)} Signed, ${random.pick(people)}`,
    objectOf({ reason: string, sentiment: { enum: ["positive", "negative", "mixed"] } }),
  ],
  labels: (random) => [
    "Label each review.",
    [1, 2, 3].map((place) => `${place}. ${review(random)}`).join("\n"),
    objectOf({ labels: listOf({ enum: ["praise", "complaint"] }) }),
  ],
};

export function structuredRequest(number) {
  const names = Object.keys(tasks);
  const name = names[number % names.length];
  const [instruction, text, schema] = tasks[name](chooser(number));
  return {
    messages: [
      { role: "system", content: `${instruction} Answer in JSON.` },
      { role: "user", content: text },
    ],
    response_format: { type: "json_schema", json_schema: { name, schema } },
  };
}

const topics = [
  ({ pick }) => `Write a long guide to visiting ${pick(cities)}.`,
  ({ pick }) => `List all the steps to repair a ${pick(goods)}.`,
  ({ pick }) => `Write a C program that controls a ${pick(goods)}.`,
  ({ pick }) => `Write a story about ${pick(people)} and a ${pick(goods)}.`,
  ({ pick, below }) => `Compute the square root of ${2 + below(900)} ${pick(["exactly", "step by step"])}.`,
  ({ pick }) => `Write unit tests in Java for a shop that sells a ${pick(goods)}.`,
  ({ pick }) => `Give a timeline of the history of ${pick(cities)}.`,
  ({ pick }) => `Write a YAML configuration for a ${pick(goods)} factory.`,
];

export function textRequest(number) {
  return { messages: [{ role: "user", content: topics[number % topics.length](chooser(number)) }] };
}
