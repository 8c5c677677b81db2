// Two teams keep things at the providers of ../llm.yaml. Each thing is made through one node, and used through another.
// ../llm_teams_test.go runs it, with a mock provider that fails the test if sales reaches it.
import assert from "node:assert/strict";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI, { toFile } from "openai";

const [oneNode, otherNode, researchKey, salesKey] = process.argv.slice(2);

/**
 * @param {string} node
 * @param {string} apiKey
 * @param {string} name
 */
function team(node, apiKey, name) {
  const options = { apiKey, maxRetries: 0, defaultHeaders: { "X-Team": name } };
  return { openai: new OpenAI({ baseURL: `${node}/v1`, ...options }), anthropic: new Anthropic({ baseURL: node, ...options }) };
}
const research = team(oneNode, researchKey, "research");
const elsewhere = team(otherNode, researchKey, "research");
const sales = team(otherNode, salesKey, "sales");

/**
 * Expects a call to be a 404 for sales, and then makes it for research.
 * @template T
 * @param {(as: typeof research) => Promise<T>} call
 */
async function onlyResearch(call) {
  await assert.rejects(call(sales), (error) => error instanceof OpenAI.NotFoundError || error instanceof Anthropic.NotFoundError);
  return call(elsewhere);
}

/** @param {string} text */
const fileOf = (text) => toFile(Buffer.from(text), "a.txt");
const model = "gpt-4o-mini";

// A file, and responses that use it and each other.
const file = await research.openai.files.create({ file: await fileOf("plans"), purpose: "user_data" });
assert.equal(await (await onlyResearch((as) => as.openai.files.content(file.id))).text(), "plans");
/** @type {OpenAI.Responses.ResponseInput} */
const input = [{ role: "user", content: [{ type: "input_file", file_id: file.id }] }];
const first = await onlyResearch((as) => as.openai.responses.create({ model, input }));
const second = await onlyResearch((as) => as.openai.responses.stream({ model, input: "more", previous_response_id: first.id }).finalResponse());
assert.equal((await onlyResearch((as) => as.openai.responses.retrieve(second.id))).id, second.id);
await onlyResearch((as) => as.openai.responses.create({ model, input: [{ type: "item_reference", id: String(first.output[0].id) }] }));

const conversation = await research.openai.conversations.create();
await onlyResearch((as) => as.openai.responses.create({ model, input: "hi", conversation: conversation.id }));
await assert.rejects(research.openai.containers.create({ name: "scratch" }), /403 .* bills this by time/);
const store = await research.openai.vectorStores.create({ file_ids: [file.id] });
await onlyResearch((as) => as.openai.responses.create({ model, input: "hi", tools: [{ type: "file_search", vector_store_ids: [store.id] }] }));

// A batch, whose calls use the file too.
const calls = JSON.stringify({ custom_id: "1", method: "POST", url: "/v1/responses", body: { model, input } });
const callsFile = await onlyResearch(async (as) => as.openai.files.create({ file: await fileOf(calls), purpose: "batch" }));
const batch = await onlyResearch((as) => as.openai.batches.create({ input_file_id: callsFile.id, endpoint: "/v1/responses", completion_window: "24h" }));
const { output_file_id } = await onlyResearch((as) => as.openai.batches.retrieve(batch.id));
const result = JSON.parse(await (await onlyResearch((as) => as.openai.files.content(String(output_file_id)))).text());
await onlyResearch((as) => as.openai.responses.create({ model, input: "more", previous_response_id: result.response.body.id }));

// The same at Anthropic, whose SDK follows a link to the results.
const paper = await research.anthropic.beta.files.upload({ file: await fileOf("paper") });
/** @type {Anthropic.Beta.MessageCreateParamsNonStreaming} */
const params = { model: "claude-sonnet-mock", max_tokens: 10, messages: [{ role: "user", content: [{ type: "document", source: { type: "file", file_id: paper.id } }] }] };
await onlyResearch((as) => as.anthropic.beta.messages.create(params));
const messageBatch = await onlyResearch((as) => as.anthropic.beta.messages.batches.create({ requests: [{ custom_id: "1", params }] }));
const kinds = [];
for await (const line of await onlyResearch((as) => as.anthropic.messages.batches.results(messageBatch.id))) {
  kinds.push(line.result.type);
}
assert.deepEqual(kinds, ["succeeded"]);

// Lists, and the account's own endpoints, are nobody's.
await assert.rejects(sales.openai.files.list(), /403 .* this list would show other teams' things/);
await assert.rejects(sales.anthropic.messages.batches.list(), /403 .* this list would show other teams' things/);
await assert.rejects(sales.openai.get("/organization/costs"), /403 .* cannot keep them apart/);

// A team deletes its own things.
await onlyResearch((as) => as.openai.responses.delete(first.id));
await onlyResearch((as) => as.openai.vectorStores.delete(store.id));
await onlyResearch((as) => as.anthropic.beta.files.delete(paper.id));
await assert.rejects(research.openai.responses.retrieve(first.id), OpenAI.NotFoundError);

console.log(file.id);
