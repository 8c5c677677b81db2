package teams

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/internal/core/ledger"
)

var (
	research, sales = stint.Identity{Org: "research", User: "ann"}, stint.Identity{Org: "sales"}

	account = sync.OnceValue(func() *Account {
		return accountWith("sk-one", ledger.NewMemory(), "pmpt_*", "vs_handbook", "/v1/fine_tuning/*")
	})
)

func accountWith(secret string, l ledger.Ledger, shared ...string) *Account {
	a := NewAccount("provider", shared)
	a.SetSecret(secret, l)
	return a
}

// sealed puts research's seal in the place of each §.
func sealed(text string) string {
	mark := byte(markSeen)
	if strings.Contains(text, "/v1beta/files") { // Google's
		mark = markPlain
	}
	for {
		before, after, found := strings.Cut(text, "§")
		if !found {
			return text
		}
		id := before[strings.LastIndexAny(before, `"/= `)+1:]
		text = before + string(account().sealOf(teamOf(research), id, mark)) + after
	}
}

type fields struct {
	header http.Header
	body   string
}

func (f fields) Header(name string) []string { return f.header[name] }
func (fields) Attr(string) (string, bool)    { return "", false }
func (f fields) Body(limit int) ([]byte, bool) {
	return []byte(f.body[:min(limit, len(f.body))]), len(f.body) <= limit
}

// A passage is what became of a request.
type passage struct {
	*Call
	status       int // of a refusal, or 200
	target, body string
}

func send(a *Account, id stint.Identity, line, body string, header ...string) passage {
	f := fields{http.Header{}, body}
	for i := 0; i < len(header); i += 2 {
		f.header.Set(header[i], header[i+1])
	}
	r := &stint.Request{Identity: id, Fields: f}
	method, target, _ := strings.Cut(line, " ")
	r.Method = method
	r.Path, r.Query, _ = strings.Cut(target, "?")
	c, err := a.Check(context.Background(), r, int64(len(body)))
	if err == nil && c.Body != nil {
		var sent []byte
		sent, err = io.ReadAll(c.Body.Open(iotest.HalfReader(strings.NewReader(body))))
		if body = string(sent); err == nil && c.Body.Length >= 0 && c.Body.Length != int64(len(sent)) {
			panic(fmt.Sprint("announced ", c.Body.Length, " bytes, and sent ", len(sent)))
		}
	}
	if err != nil {
		return passage{status: Refusal(err).Answer.Status, body: body}
	}
	return passage{c, http.StatusOK, strings.TrimSuffix(c.Path+"?"+c.Query, "?"), body}
}

// answer is what the team reads of the provider's answer, which arrives a byte at a time.
func (p passage) answer(text string) string {
	s := p.Sealer()
	if s == nil {
		return text
	}
	var out []byte
	for i := range len(text) {
		out = append(out, s.Seal([]byte{text[i]}, i == len(text)-1)...)
	}
	return string(out)
}

func TestAnIDOpensOnlyForItsTeam(t *testing.T) {
	for _, c := range [][2]string{
		{"GET /v1/files/file-a§/content", ""},
		{"DELETE /openai/v1/responses/resp_a§?api-version=1", ""},
		{"GET /v1/vector_stores/vs_a§/files/file-a§", ""},
		{"GET /v1/vector_stores/vs_handbook/files?after=file-a§&limit=2", ""},
		{"GET /v1/messages/batches/msgbatch_a§/results", ""},
		{"GET /download/v1beta/files/abc§:download?alt=media", ""},
		{"PATCH /v1beta1/projects/p/locations/l/cachedContents/123§", `{}`},
		{"POST /upload/v1beta/files?upload_id=U§", `raw`},
		{"POST /v1/responses", `{"previous_response_id":"resp_a§"}`},
		{"POST /v1/responses", `{"conversation":"conv_a§"}`},
		{"POST /v1/responses", `{"conversation":{"id":"conv_a§"}}`},
		{"POST /v1/responses", `{"input":[{"id":"msg_1§","type":"item_reference"}]}`},
		{"POST /v1/responses", `{"input":[{"type":"reasoning","id":"rs_a§","summary":[]}]}`},
		{"POST /v1/responses", `{"input":[{"content":[{"text":"\\\"","file_id":"file-a§"}]}]}`},
		{"POST /v1/responses", `{"tools":[{"vector_store_ids":["vs_handbook","vs_a§"]}]}`},
		{"POST /v1/responses", `{"tools":[{"container":"cntr_a§"}]}`},
		{"POST /v1/responses", `{"tools":[{"container":{"file_ids":["file-a§"]}}]}`},
		{"POST /v1/responses", `{"prompt":{"id":"pmpt_1","variables":{"metadata":{"file_id":"file-a§"}}}}`},
		{"POST /v1/responses", `{"metadata":{},"File\u005fID":"file-a§","file_id":null}`},
		{"POST /v1/conversations", `{"items":[{"id":"msg_a§"}]}`},
		{"POST /v1/chat/completions", `{"messages":[{"audio":{"id":"audio_a§"}}]}`},
		{"POST /v1/messages", `{"container":{"skills":[{"skill_id":"xlsx"},{"skill_id":"skill_a§"}]}}`},
		{"POST /v1/messages", `{"thread":{"previous_message_id":"msg_a§"}}`},
		{"POST /v1/messages/batches", `{"requests":[{"params":{"messages":[{"content":[{"source":{"file_id":"file_a§"}}]}]}}]}`},
		{"POST /v1beta/models/g:generateContent", `{"cached_content":"cachedContents/abc§"}`},
		{"POST /v1beta/models/g:generateContent", `{"contents":[{"parts":[{"fileData":{"fileUri":"https://generativelanguage.googleapis.com/v1beta/files/abc§"}}]}]}`},
		{"POST /v1beta/interactions", `{"previous_interaction_id":"v1_a§","input":[{"id":"call1"}]}`},
	} {
		line, body, bare := sealed(c[0]), sealed(c[1]), strings.NewReplacer("§", "", " ", "")
		own := send(account(), stint.Identity{Org: "research", User: "bob"}, line, body)
		if _, target, _ := strings.Cut(c[0], " "); own.target != bare.Replace(target) || bare.Replace(own.body) != bare.Replace(c[1]) {
			t.Errorf("%v: its own team sends %d %s %s", c, own.status, own.target, own.body)
		}
		for name, got := range map[string]passage{
			"another team":            send(account(), sales, line, body),
			"a user of the same name": send(account(), stint.Identity{User: "research"}, line, body),
			"no seal":                 send(account(), research, strings.ReplaceAll(c[0], "§", ""), strings.ReplaceAll(c[1], "§", "")),
		} {
			if got.status != http.StatusNotFound {
				t.Errorf("%v: with %s, got %d", c, name, got.status)
			}
		}
	}
}

func TestWhatCannotBeKeptApartIsRefused(t *testing.T) {
	const generate = "POST /v1beta/models/g:generateContent"
	for want, calls := range map[int][][2]string{
		http.StatusForbidden: {
			{"GET /v1/files"}, {"GET /v1/responses"}, {"HEAD /v1/messages/batches/"}, {"GET /v1beta/cachedContents"}, {"GET /v1/chat/completions"},
			{"GET /v1/organization/usage/completions"}, {"GET /v1/organizations/api_keys"}, {"DELETE /v1/models/ft:a"}, {"POST /v1/vaults"},
			{"POST /v1/threads/thread_b/messages"}, {"GET /v1/Files/file-b"}, {"GET /v1/files/file-a§/../file-b"}, {"GET /v1/models/..%2Ffiles"},
			{"POST /v1/files?_method=GET"}, {"GET /v1/fine_tuning/../files"}, {"DELETE /v1/vector_stores/vs_handbook"},
			{"POST /upload/v1beta/files", `{"file":{"name":"files/theirs"}}`}, {"POST /v1/responses", `{"request_id":"resp_b"}`},
			{"POST /v1/batches", `{"input_file_id":"file-a§"}`},
		},
		http.StatusNotFound: {
			{"GET /v1/containers/cntr_b/files/cfile_a§"}, {"GET /v1/responses/resp_a§/input_items?after=msg_b"},
			{generate, `{"cachedContent":"cachedContents/b?/abc§"}`}, {generate, `{"fileUri":"gs://bucket/b"}`}, {generate, `{"fileUri":"files/b"}`},
			{generate, `{"fileUri":"\u0067s://bucket/` + strings.Repeat("b", 2*maxWord) + `"}`},
			{"POST /v1/responses", `{"file_id":"` + strings.Repeat("b", 2*maxWord) + `"}`},
			{"POST /v1/responses", `{"input":[{"id":"msg_0123456789abcdef0123","role":"user","content":"hi"}]}`},
		},
		http.StatusBadRequest: {
			{generate, `{cachedContent:"b"}`}, {generate, `{'cachedContent':'b'}`}, {generate, `{"cachedContent":123}`}, {generate, `file_id=b`},
			{generate, "{\x00\"\x00a\x00"}, {generate, `{"a":"b`}, {generate, strings.Repeat("[", 2*maxDepth)}, {"GET /v1/models?a=1;after=b"},
		},
	} {
		for _, c := range calls {
			if got := send(account(), research, sealed(c[0]), sealed(c[1])); got.status != want {
				t.Errorf("%.100q: got %d, want %d", c, got.status, want)
			}
		}
	}
}

func TestACallThatNamesNothingStoredPassesUntouched(t *testing.T) {
	for _, c := range [][2]string{
		{"POST /v1/chat/completions", "\ufeff" + `{"store":false,"metadata":{"file_id":"x"},"tools":[{"type":"function","function":{"parameters":{"properties":{"file_id":{"default":"x"}}}}}]}`},
		{"POST /openai/deployments/d/chat/completions?api-version=1", `{"messages":[{"content":[{"image_url":{"url":"data:image/png;base64,` + strings.Repeat("A", 3*maxWord) + `"}}]}]}`},
		{"POST /v1/messages?beta=true", `{"messages":[{"content":[{"type":"tool_use","id":"toolu_1","input":{"file_id":"x","container":"y"}}]}]}`},
		{"POST /v1/projects/p/locations/l/publishers/google/models/g:streamGenerateContent?alt=sse", `{"fileUri":"https://example.com/files/a.pdf"}`},
		{"POST /model/arn%3Aa%2Fb.v1:0/converse", `{"toolUse":{"input":{"uri":"s3://a"}}}`},
		{"POST /v1/responses/input_tokens", `{"input":[{"id":"msg_1","role":"assistant","content":[]}]}`},
		{"POST /v1/rerank", `{"store":true,"prompt":{"variables":{"conversation":"hello"}}}`},
		{"POST /api/chat", `{}`}, {"GET /v1/models/meta/llama?after_id=m"}, {"OPTIONS /v1/files"}, {"POST /v1/fine_tuning/jobs", `{"training_file":"file-b"}`},
	} {
		const answer = `{"id":"chatcmpl-1"}`
		if got := send(account(), research, c[0], c[1]); got.status != http.StatusOK || got.Body != nil || got.answer(answer) != answer {
			t.Errorf("%.100q: got %d", c, got.status)
		}
	}
}

func TestOnlyTheProvidersIDsAreSealed(t *testing.T) {
	for _, c := range [][3]string{
		{"POST /v1/responses", `{}`, `{"id":"resp_a§","metadata":{"id":"b","file_id":"b"},"prompt":{"id":"pmpt_1"},"tools":[{"vector_store_ids":["vs_handbook"]}],
			"output":[{"id":"msg_a§","arguments":{"id":"b"},"content":[{"text":"{\"id\":\"b\"}","annotations":[{"file_id":"cfile_a§","container_id":"cntr_a§"}]}]}]}`},
		{"POST /v1/responses", `{}`, "event: a\ndata: {\"response\":{\"id\":\"resp_a§\"}}\n\ndata: {broken}\n\ndata: {\"item_id\":\"msg_a§\"}\n\ndata: {\"item_id\":\"cut"},
		{"POST /v1/chat/completions", `{"store":true}`, `{"id":"chatcmpl-a§","choices":[{"message":{"tool_calls":[{"id":"call_1"}]}}]}`},
		{"POST /v1/messages", `{"tools":[{"type":"code_execution_20250825"}]}`,
			`{"container":{"id":"container_a§"},"content":[{"id":"toolu_1","input":{"file_id":"b"}},{"content":{"content":[{"file_id":"file_a§"}]}}]}`},
		{"POST /v1/responses", `{"prompt":{"id":"pmpt_1"},"tools":[{"vector_store_ids":["vs_a§"]}]}`, `{"tools":[{"vector_store_ids":["vs_a§","vs_of_the_prompt"]}]}`},
		{"POST /v1/vector_stores", `{}`, `{"id":"vs_a§","name":"files/b"}`},
		{"POST /upload/v1beta/files", `{}`, `{"file":{"name":"files/abc§","displayName":"b","uri":"https://g.example/v1beta/files/abc§"}}`},
		{"GET /v1/files/file-a§/content", ``, `{"id":"b"}`},
	} {
		if got := send(account(), research, sealed(c[0]), sealed(c[1])).answer(strings.ReplaceAll(c[2], "§", "")); got != sealed(c[2]) {
			t.Errorf("%s:\n got %s\nwant %s", c[0], got, sealed(c[2]))
		}
	}
}

func TestTheLinksThatAnSDKFollowsLeadToTheGateway(t *testing.T) {
	got := send(account(), research, "POST /v1/messages/batches", `{}`).answer(`{"results_url":"https://api.example/v1/messages/batches/b1/results"}`)
	if want := sealed(`{"results_url":"/v1/messages/batches/b1§/results"}`); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	got = send(account(), research, "POST /upload/v1beta/files", `{}`).Header("X-Goog-Upload-Url", "https://g.example/upload/v1beta/files?upload_id=U", "https", "stint")
	if want := sealed("https://stint/upload/v1beta/files?upload_id=U§"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// sendForm takes names and values. It returns the values that the provider reads.
func sendForm(t *testing.T, id stint.Identity, path string, pairs ...string) (p passage, read map[string]string) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for i := 0; i < len(pairs); i += 2 {
		part, _ := form.CreateFormField(pairs[i])
		if pairs[i] == "file" {
			body.Reset() // it comes first
			form = multipart.NewWriter(&body)
			part, _ = form.CreateFormFile("file", "dir/é.jsonl")
		}
		fmt.Fprint(part, pairs[i+1])
	}
	form.Close()
	if p = send(account(), id, "POST "+path, body.String(), "Content-Type", form.FormDataContentType()); p.status != http.StatusOK {
		return p, nil
	}
	_, params, _ := mime.ParseMediaType(p.Body.ContentType)
	read = map[string]string{}
	for parts := multipart.NewReader(strings.NewReader(p.body), params["boundary"]); len(read) < len(pairs)/2; {
		part, err := parts.NextPart()
		if err != nil {
			t.Fatal(err)
		}
		value, _ := io.ReadAll(part)
		read[part.FormName()] = string(value)
	}
	return p, read
}

func idIn(t *testing.T, answer, name string) string {
	var members map[string]string
	if err := json.Unmarshal([]byte(answer), &members); err != nil {
		t.Fatal(err)
	}
	return members[name]
}

func TestABatchRunsOnlyAFileWhoseCallsWereChecked(t *testing.T) {
	const line = `{"custom_id":"1","body":{"input":[{"content":[{"file_id":"file-a§"}]}]}}` + "\r\n"
	padding := strings.Repeat(`{"body":{"input":"hi"}}`+"\n", formAhead/20)
	for _, file := range []string{sealed(line), "\ufeff" + padding + sealed(line)} {
		up, read := sendForm(t, research, "/v1/files", "file", file, "purpose", "batch")
		if len(read["file"]) != len(file) || !strings.Contains(read["file"], `"file-a" `) {
			t.Fatalf("got %d, and sent %.200q", up.status, read["file"])
		}
		batch := send(account(), research, "POST /v1/batches", `{"input_file_id":"`+idIn(t, up.answer(`{"id":"file-in"}`), "id")+`"}`)
		output := idIn(t, batch.answer(`{"output_file_id":"file-out"}`), "output_file_id")
		const result = `{"response":{"body":{"id":"resp_a§"}}}`
		if got := send(account(), research, "GET /v1/files/"+output+"/content", "").answer(strings.ReplaceAll(result, "§", "")); got != sealed(result) {
			t.Errorf("the results are %s", got)
		}

		if up, _ = sendForm(t, sales, "/v1/files", "file", file, "purpose", "batch"); up.status != http.StatusNotFound {
			t.Errorf("another team's upload got %d", up.status)
		}
		up, read = sendForm(t, sales, "/v1/files", "file", file, "purpose", "user_data")
		batch = send(account(), sales, "POST /v1/batches", `{"input_file_id":"`+idIn(t, up.answer(`{"id":"file-in"}`), "id")+`"}`)
		if read["file"] != file || batch.status != http.StatusForbidden {
			t.Errorf("as data, it is changed, or its batch got %d", batch.status)
		}
	}
	if up, _ := sendForm(t, sales, "/v1/files", "file", `{"metadata":`+"\n"+line+"}", "purpose", "batch"); up.status != http.StatusBadRequest {
		t.Errorf("a call inside a broken line got %d", up.status)
	}
}

func TestAFileArrivesAsItWasSent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{`{"body":`, `{"file_id":`, `"file-b"`, `"`, `\`, "}", "\n", "\r\n--", "\xff", strings.Repeat("x", maxWord)}
	for range 300 {
		var file string
		for range random.IntN(12) {
			file += pieces[random.IntN(len(pieces))]
		}
		if up, read := sendForm(t, research, "/v1/files", "file", file, "purpose", "user_data"); up.status != http.StatusOK || read["file"] != file {
			t.Fatalf("%q got %d, and arrived as %q", file, up.status, read["file"])
		}
	}
}

func TestTheFieldsOfAFormAreChecked(t *testing.T) {
	for name, value := range map[string]string{"input_reference[file_id]": "file-a§", "video[id]": "video_a§", "input_reference": `{"file_id":"file-a§"}`} {
		_, read := sendForm(t, research, "/v1/videos", "prompt", `{"id":"scene"}`, name, sealed(value))
		if strings.ReplaceAll(read[name], " ", "") != strings.ReplaceAll(value, "§", "") || read["prompt"] != `{"id":"scene"}` {
			t.Errorf("%s: the provider reads %q", name, read)
		}
		if got, _ := sendForm(t, sales, "/v1/videos", name, sealed(value)); got.status != http.StatusNotFound {
			t.Errorf("%s: another team got %d", name, got.status)
		}
	}
}

func TestAnIDCannotHideInALongOrPackedBody(t *testing.T) {
	long := sealed(`{"input":"` + strings.Repeat("x", 17<<20) + `","previous_response_id":"resp_a§"}`)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	fmt.Fprint(packer, sealed(`{"previous_response_id":"resp_a§"}`))
	packer.Close()
	for coding, body := range map[string]string{"identity": long, "gzip": packed.String()} {
		if got := send(account(), research, "POST /v1/responses", body, "Content-Encoding", coding); !strings.Contains(got.body, `"resp_a" `) {
			t.Errorf("%s: its own team got %d", coding, got.status)
		}
		if got := send(account(), sales, "POST /v1/responses", body, "Content-Encoding", coding); got.status != http.StatusNotFound || strings.Contains(got.body, `"resp_a`) {
			t.Errorf("%s: another team got %d, or its ID was sent", coding, got.status)
		}
	}
}

// A flaky ledger is down while its flag is set.
type flaky struct {
	ledger.Ledger
	down bool
}

func (f *flaky) Get(ctx context.Context, table string, keys ...string) ([]string, error) {
	if f.down {
		return nil, ledger.ErrUnavailable
	}
	return f.Ledger.Get(ctx, table, keys...)
}

func (f *flaky) Apply(ctx context.Context, b ledger.Batch) (ledger.Result, error) {
	if f.down {
		return ledger.Result{}, ledger.ErrUnavailable
	}
	return f.Ledger.Apply(ctx, b)
}

func TestASealOutlastsAnOutageAndANewSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &flaky{ledger.NewMemory(), true}
		first, restarted, rotated := accountWith("sk-one", store), accountWith("sk-one", store), accountWith("sk-two", store)
		upload := func() string {
			return idIn(t, send(first, research, "POST /v1/files", "").answer(`{"id":"file-a"}`), "id")
		}
		id := upload()
		expect := func(a *Account, team stint.Identity, want int) {
			t.Helper()
			if got := send(a, team, "GET /v1/files/"+id, ""); got.status != want {
				t.Errorf("got %d, want %d", got.status, want)
			}
		}
		expect(restarted, research, http.StatusOK)
		expect(restarted, sales, http.StatusNotFound)
		expect(rotated, research, http.StatusServiceUnavailable)

		store.down = false
		time.Sleep(storeRetry)
		upload()
		expect(rotated, research, http.StatusOK)
		expect(rotated, sales, http.StatusNotFound)
		store.down = true
		expect(rotated, research, http.StatusOK)
	})
}

func TestNodesThatStartInAnOutageComeToGiveOneID(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := &flaky{ledger.NewMemory(), true}
		one, two, rotated := accountWith("sk-one", store), accountWith("sk-one", store), accountWith("sk-two", store)
		sealAt := func(a *Account) string { return "file-a" + string(a.sealOf(teamOf(research), "file-a", markPlain)) }
		fromOne, fromTwo := sealAt(one), sealAt(two)
		store.down = false
		time.Sleep(storeRetry)
		for node, id := range map[*Account]string{one: fromOne, two: fromTwo} {
			sealAt(node)
			if got := send(rotated, research, "GET /v1/files/"+id, ""); got.status != http.StatusOK {
				t.Errorf("an ID from the outage gets %d under a new secret", got.status)
			}
		}
		if a, b, c := sealAt(one), sealAt(two), sealAt(accountWith("sk-one", store)); a != b || a != c {
			t.Errorf("the nodes give %s, %s and %s", a, b, c)
		}
	})
}

func TestASecretThatLeakedMakesNoSealsOnceItIsChanged(t *testing.T) {
	store := ledger.NewMemory()
	own := accountWith("sk-one", store).sealOf(teamOf(sales), "file-a", markPlain)
	forged := accountWith("sk-one", ledger.NewMemory()).sealOf(teamOf(sales), "file-b", markPlain) // by a Stint of its own
	rotated := accountWith("sk-two", store)
	for id, want := range map[string]int{"file-a" + string(own): http.StatusOK, "file-b" + string(forged): http.StatusNotFound} {
		if got := send(rotated, sales, "GET /v1/files/"+id, ""); got.status != want {
			t.Errorf("%s gets %d, want %d", id, got.status, want)
		}
	}
}

// Teams store sealed IDs, so this one must open in every later release.
func TestTheFormatOfASealStays(t *testing.T) {
	a := accountWith("sk-one", ledger.NewMemory())
	if err := a.store(keysTable, "provider/7234f9", "FIRSTKEY SECONDKEY"); err != nil {
		t.Fatal(err)
	}
	if got := "file-a" + a.sealOf(teamOf(research), "file-a", markPlain); got != "file-ast17234f9410ee9c84e1245cf3eb73e87" {
		t.Errorf("got %s", got)
	}
	if got := (&Call{account: account(), team: teamOf(research)}).madeKey("file-a"); got != "xyHVmJQkTipKMuvSDinYBS3c" {
		t.Errorf("its upload is recorded as %s", got)
	}
}

func BenchmarkCheckAChat(b *testing.B) {
	for _, turns := range []int{2, 2000} {
		body := `{"model":"m","messages":[` + strings.Repeat(`{"role":"user","content":"`+strings.Repeat(`say \"the\" words\n `, 20)+`"},`, turns) + `{}]}`
		r := &stint.Request{Method: http.MethodPost, Path: "/v1/chat/completions", Fields: fields{http.Header{"Content-Type": {"application/json"}}, body}}
		b.Run(fmt.Sprint(len(body), "B"), func(b *testing.B) {
			for b.Loop() {
				if _, err := account().Check(b.Context(), r, int64(len(body))); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkSealAPiece(b *testing.B) {
	s := send(account(), research, "POST /v1/responses", `{}`).Sealer()
	piece := []byte("event: response.output_text.delta\n" + `data: {"type":"response.output_text.delta","sequence_number":12,"item_id":"msg_` +
		strings.Repeat("0a", 25) + `","output_index":0,"content_index":0,"delta":" word","logprobs":[],"obfuscation":"sY3abcdefgh"}` + "\n\n")
	b.ReportAllocs()
	for b.Loop() {
		s.Seal(piece, false)
	}
}
