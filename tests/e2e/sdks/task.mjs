// What every caller asks for.
import { z } from "zod";

export const system = "Be brief.";
export const question = "What is in stock?";
export const apiKey = "caller-key";
export const stock = { name: "stock", description: "Looks up a product." };
export const stockInput = z.object({ sku: z.string() });
export const parameters = { type: "object", properties: { sku: { type: "string" } }, required: ["sku"] };
