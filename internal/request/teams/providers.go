package teams

import (
	"regexp"
	"strings"
)

// This file has all that Stint knows of where providers keep things, and of where their IDs appear.

// A use is what an endpoint does with stored things.
type use uint8

const (
	// calls makes none.
	calls use = iota
	// chats makes none, unless its request has a field that wakes the sealing of its answer.
	chats
	// converses is a WebSocket. As a plain GET, its path may be a list.
	converses
	// keeps makes, reads or changes them, so its answer is sealed.
	keeps
	// searches is a POST that changes nothing, so a shared thing allows it.
	searches
	// uploads makes a file, which may hold the calls of a batch.
	uploads
	// downloads answers with a file's own bytes.
	downloads
	// lists would show those of all teams.
	lists
)

// endpoints are the paths that a team may call, after a prefix such as /v1. A # is an ID that
// must be the team's, and a * any segment. HEAD counts as GET. The first match wins.
var endpoints = parseEndpoints([]endpointRow{
	{chats, "POST", `chat/completions messages`},
	{calls, "POST", `completions embeddings moderations rerank messages/count_tokens responses/input_tokens
		audio/speech audio/transcriptions audio/translations images/generations images/edits images/variations fim/completions ocr
		models/*:generateContent models/*:streamGenerateContent models/*:countTokens models/*:computeTokens
		models/*:embedContent models/*:batchEmbedContents models/*:predict models/*:rawPredict models/*:streamRawPredict
		endpoints/*:generateContent endpoints/*:streamGenerateContent endpoints/*:predict endpoints/*:rawPredict models/chat/completions models/embeddings
		model/*/converse model/*/converse-stream model/*/invoke model/*/invoke-with-response-stream model/*/count-tokens
		chat generate generate_stream embed classify complete completion embedding infill score tokenize detokenize
		api/chat api/generate api/embed api/embeddings api/show`},
	{calls, "GET", `models models/* models/*/* models/*/*/endpoints api/tags api/version health skills/#/versions skills/#/versions/*`},
	{calls, "POST DELETE", `skills/#/versions skills/#/versions/*`},

	{keeps, "POST", `responses responses/compact responses/#/cancel chat/completions/# interactions interactions/#/cancel
		conversations conversations/# conversations/#/items batches batches/#/cancel messages/batches messages/batches/#/cancel
		uploads uploads/#/parts uploads/#/complete uploads/#/cancel containers containers/#/files skills skills/# cachedContents
		vector_stores vector_stores/# vector_stores/#/files vector_stores/#/files/# vector_stores/#/file_batches vector_stores/#/file_batches/#/cancel
		videos videos/edits videos/extensions videos/#/remix`},
	{keeps, "GET DELETE", `responses/# chat/completions/# interactions/# conversations/# conversations/#/items/# batches/# messages/batches/#
		files/# containers/# containers/#/files/# skills/# vector_stores/# vector_stores/#/files/# videos/# cachedContents/#`},
	{keeps, "PATCH", `cachedContents/#`},
	{keeps, "GET", `responses/#/input_items chat/completions/#/messages conversations/#/items messages/batches/#/results
		containers/#/files vector_stores/#/files vector_stores/#/file_batches/# vector_stores/#/file_batches/#/files`},
	{converses, "GET", `responses realtime realtime/translations ws/* ws/*/*`},
	{searches, "POST", `vector_stores/#/search`},
	{uploads, "POST PUT", `files`},
	{downloads, "GET", `files/#/content files/#:download containers/#/files/#/content vector_stores/#/files/#/content
		skills/#/content skills/#/versions/*/content videos/#/content`},
	{lists, "GET", `files batches messages/batches chat/completions conversations containers vector_stores skills videos cachedContents interactions`},
})

var (
	// afterVersion are the parts of a prefix that may follow its version, in this order.
	afterVersion = splitPaths(`openai deployments/* projects/*/locations/* publishers/* endpoints/*`)
	// beforeVersion are the words that may come before it.
	beforeVersion = strings.Fields(`api beta openai anthropic gemini google upload download inference compatible-mode compatibility paas engines serving-endpoints`)

	googleCollection = regexp.MustCompile(`^(https?://[\w.:-]+/v1\w*/)?(projects/[\w-]+/locations/[\w-]+/)?(files|cachedContents|fileSearchStores|ragCorpora)/`)
	// privateLink fits the addresses that a provider reads with the account's rights, and not from the public web.
	privateLink = regexp.MustCompile(`(?i)^\s*((gs|s3|bq):|/*files/|[a-z0-9-]{1,70}\s*$)|generativelanguage\.`)
	// googleFile fits a file's address at any host. It counts only in Google's fields, as many sites have such paths.
	googleFile = regexp.MustCompile(`(?i)/v1\w*/files/`)
	// madeUpItem fits the IDs that callers invent for items that they write out in full. A provider's own are longer.
	// The output of a local shell has the ID of its tool call, which is never sealed.
	madeUpItem = regexp.MustCompile(`^((msg|fc|fco)_[\w-]{0,15}|(fc_)?call_[\w-]+|__fake_id__)$`)
	// keywords stand where an ID could, and name nothing that is stored.
	keywords = []string{"", "auto", "none", "remote"}
	// holdNoFiles are the shared things that bring no other file into an answer.
	holdNoFiles = []string{"file*", "skill*", "uprof*"}
)

const (
	// customSkill starts the ID of each skill that is not the provider's own, as xlsx is.
	customSkill = "skill"
	// profileHeader names one of the account's end users at Anthropic.
	profileHeader = "Anthropic-User-Profile-Id"
	// uploadParameter names an upload at Google, in the addresses that uploadHeaders give.
	uploadParameter = "upload_id"
)

var uploadHeaders = []string{"X-Goog-Upload-Url", "X-Goog-Upload-Control-Url"}

// A role is what a value in JSON, a form or a query is to Stint.
type role uint8

const (
	noRole role = iota
	// anID names a stored thing. The next five are kinds of it.
	anID
	anItem
	aSkill
	batchInput
	batchOutput
	aLink // which may be to the public web
	// ownData is the caller's, and has no IDs in it whatever its names are.
	ownData
	// chosenID would pick the ID of a new thing, and so get a seal for it.
	chosenID
	// wakes says that the answer may have IDs. So does a toolType that the provider runs.
	wakes
	toolType
	// echoed is sealed only if the request had it, since it may come from a shared prompt.
	echoed
	// resultsLink is an address at the provider that an SDK would call with the team's key.
	resultsLink
)

// inRequests has the last name or two of a value's path, or after $ all of it. Arrays add nothing to a path.
var inRequests = roles(map[role]string{
	anID: `file_id file_ids part_ids previous_response_id conversation conversation.id $.conversation_id vector_store_id vector_store_ids
		container container.id container_id prompt.id audio.id video.id approval_request_id tunnel_id training_file validation_file
		voice.id previous_message_id user_profile_id vault_ids
		cachedContent fileSearchStoreNames ragCorpus ragCorpora datastore sessionResumption.handle previous_interaction_id
		$.environment environment_id`,
	anItem:     `input.id items.id`,
	aSkill:     `skill_id`,
	batchInput: `input_file_id input_files`,
	aLink:      `fileUri uri gcsUri s3Uri file_url image_url image_url.url`,
	ownData: `metadata labels attributes parameters parametersJsonSchema schema input_schema output_schema input_examples
		response_format responseSchema responseJsonSchema inputSchema arguments args content.input toolUse.input content.json
		functionResponse.response functionResponses.response tools.annotations tools.headers $.documents $.format guided_json json_schema
		parsed parsed_arguments parsed_output document.data tool_results.outputs $.chat_template_kwargs $.structured_outputs`,
	chosenID: `$.id $.file.name $.request_id`,
	wakes:    `$.store $.audio $.thread $.diagnostics`,
	toolType: `$.tools.type`,
})

// namedByCaller holds values under names that the caller chooses, so those names mean nothing.
const namedByCaller = ".variables"

// inQueries adds to inRequests, where an answer may be sealed.
var inQueries = roles(map[role]string{anID: `after before after_id before_id call_id ` + uploadParameter})

// freeText are the fields of a form that a model reads, even if they look like JSON.
var freeText = []string{"prompt", "text"}

// inAnswers has whole paths. Each must hold an ID that the provider made, or one that inRequests has checked.
var inAnswers = roles(map[role]string{
	anID: under(`$ $.response $.response.body`, `id previous_response_id conversation.id
			choices.message.audio.id choices.delta.audio.id`) +
		under(`$ $.data $.item $.output $.response.output $.response.body.output`, `id file_id container_id approval_request_id vector_store_id
			environment.container_id results.file_id output.file_id content.file_id`) +
		under(`$.annotation $.part.annotations `+under(`$ $.data $.item $.output $.response.output $.response.body.output`, `content.annotations`),
			`file_id container_id`) +
		under(`$`, `item_id first_id last_id upload_id file.id remixed_from_video_id`) +
		// Anthropic's
		under(`$ $.message $.result.message`, `id container.id content.file_id content.content.content.file_id content.citations.file_id`) +
		under(`$`, `delta.container.id delta.citation.file_id content_block.file_id content_block.content.content.file_id`) +
		// Google's
		under(`$ $.interaction`, `id interaction_id previous_interaction_id environment_id`) + `$.sessionResumptionUpdate.newHandle`,
	echoed:      under(`$ $.response`, `tools.vector_store_ids tools.container tools.container.file_ids tools.environment.container_id`),
	batchInput:  `$.input_file_id`,
	batchOutput: `$.output_file_id $.error_file_id`,
	resultsLink: `$.results_url`,
})

// inGoogleAnswers is for files and cached contents. Elsewhere, a name is what the caller called a thing.
var inGoogleAnswers = roles(map[role]string{anID: under(`$ $.file`, `name uri`)})

func under(roots, paths string) (all string) {
	for root := range strings.FieldsSeq(roots) {
		for path := range strings.FieldsSeq(paths) {
			all += root + "." + path + " "
		}
	}
	return all
}

func roles(lists map[role]string) map[string]role {
	table := map[string]role{}
	for r, list := range lists {
		for path := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(list, "_", ""))) {
			table[path] = r
		}
	}
	return table
}
