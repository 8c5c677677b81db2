package teams

import (
	"net/http"
	"strings"
	"testing"
)

func TestAnIDCannotBeDisguised(t *testing.T) {
	const generate = "POST /v1beta/models/g:generateContent"
	for _, c := range [][2]string{
		{"POST /v1/responses", `{"prompt":{"id":"pmpt_1","variables":{"variables":{"type":"input_file","file_id":"file-b"}}}}`},
		{generate, `{"cached\Content":"cachedContents/b"}`},
		{generate, `{"fileUri":"fil\es/b"}`},
		{generate, `{"fileUri":"fil\es/b?` + strings.Repeat("b", 2*maxWord) + `"}`},
		{generate + `?%24req=%7B%7D`, `{}`},
		{"POST /v1/responses", `{"file_id":file-b}`},
		{"POST /v1/conversations", `{"id":"conv_b"}`},
		{"POST /v1/chat", `{"conversation_id":"b"}`},
		{"POST /v1/audio/speech", `{"voice":{"id":"voice_b"}}`},
	} {
		if got := send(account(), sales, c[0], c[1]); got.status == http.StatusOK {
			t.Errorf("%.120q was passed on", c)
		}
	}
}

func TestJSONIsSentAsNothingElse(t *testing.T) {
	for _, kind := range []string{"application/json; charset=utf-7", "multipart/related; boundary=b", "application/x-protobuf", "application/x-www-form-urlencoded"} {
		got := send(account(), sales, "POST /v1/responses", `{"file+AF8-id":"file-b"}`, "Content-Type", kind)
		if got.Body == nil || got.Body.ContentType != "application/json" {
			t.Errorf("%s was passed on", kind)
		}
	}
}

// A team's own MCP server can put any schema in an answer, which a provider may write on many lines.
func TestDeepDataInAnAnswerEarnsNoSeal(t *testing.T) {
	deep := strings.Repeat("[\n", maxDepth) + `"]\"",` + "\n" + `{"id":"file-b"}` + strings.Repeat("\n]", maxDepth)
	answer := `{"output":[{"tools":[{"input_schema":` + deep + `}]},{"id":"msg_a§"}]}`
	if got := send(account(), research, "POST /v1/responses", `{}`).answer(strings.ReplaceAll(answer, "§", "")); got != sealed(answer) {
		t.Errorf("got %s", strings.NewReplacer("[\n", "", "\n]", "").Replace(got))
	}
}

func TestWhatOnlyLooksLikeAStoredThingPasses(t *testing.T) {
	for _, c := range [][2]string{
		{"POST /v1/chat/completions", `{"messages":[{"content":[{"image_url":{"url":"https://app.example/api/v1/files/7/content"}}]}]}`},
		{"POST /v1/responses", `{"input":[{"content":[{"file_url":"https://app.example/v1/files/a.pdf"}]}]}`},
		{"POST /v1/responses", `{"input":[{"type":"local_shell_call_output","id":"call_0123456789abcdefghijklmn","output":""}]}`},
		{"POST /v1/responses", `{"prompt":{"id":"pmpt_1","variables":{"container":"a crate"}}}`},
		{"POST /v1beta/models/g:generateContent?%24alt=json%3Benum-encoding%3Dint", `{}`},
		{"POST /v1/responses", `{"input":[{"type":"function_call","arguments":"{}","parsed_arguments":{"file_id":"x"}}]}`}, // the SDKs add these
		{"POST /v1/chat/completions", `{"messages":[{"role":"assistant","parsed":{"items":[{"id":"1"}]}}]}`},
		{"POST /v2/chat", `{"messages":[{"content":[{"document":{"data":{"container":"a crate"}}}]}]}`},
		{"POST /beta/completions", `{}`},
		{"GET /api/v1/models/maker/model/endpoints"},
	} {
		if got := send(account(), sales, c[0], c[1]); got.status != http.StatusOK || got.body != c[1] {
			t.Errorf("%q got %d", c, got.status)
		}
	}
}
