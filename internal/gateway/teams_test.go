package gateway

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"

	"github.com/stint/stint/internal/gateway/guard"
	"github.com/stint/stint/internal/rules/engine"
)

const monthlyTokens = "rules: {name: tokens, by: org, rate: 1M/month, cost: llm}"

var sealedID = regexp.MustCompile(`resp_1s\w{32}`)

func TestATeamContinuesOnlyItsOwnResponses(t *testing.T) {
	eachPair(t, func(t *testing.T, p pair) {
		var whole atomic.Int64
		r := newSharingRig(t, p, "[]", monthlyTokens, func(w http.ResponseWriter, r *http.Request) {
			if body, err := io.ReadAll(r.Body); err == nil {
				whole.Add(1)
				fmt.Fprintf(w, `{"id":"resp_1","saw":%q}`, strings.Join(strings.Fields(r.RequestURI+string(body)), ""))
			}
		})
		id := sealedID.FindString(r.post("/v1/responses", signedIn, `{}`).body)
		for _, padding := range []string{"", strings.Repeat(" ", 100<<10)} {
			next := `{"previous_response_id":"` + id + `"}` + padding
			if got := r.post("/v1/responses", signedIn, next); got.body != `{"id":"`+id+`","saw":"/v1/responses{\"previous_response_id\":\"resp_1\"}"}` {
				t.Errorf("its own team got %v", got)
			}
			if got := r.post("/v1/responses", asRival, next); got.status != http.StatusNotFound {
				t.Errorf("another team got %v", got)
			}
		}
		if got := r.send("GET /v1/responses/"+id+"?key="+teamKey, "", ""); !strings.Contains(got.body, `"/v1/responses/resp_1"`) {
			t.Errorf("a fetch got %v", got)
		}
		if whole.Load() != 4 {
			t.Errorf("the provider got %d requests, want 4", whole.Load())
		}
	})
}

func TestAnUploadIsCutOffBeforeAnotherTeamsID(t *testing.T) {
	read := make(chan error, 1)
	r := newSharingRig(t, plain, "[]", monthlyTokens, func(_ http.ResponseWriter, r *http.Request) {
		read <- r.ParseMultipartForm(8 << 20)
	})
	form := "--b\r\nContent-Disposition: form-data; name=file; filename=a\r\n\r\n" + strings.Repeat(`{"body":{}}`+"\n", 100_000) +
		`{"body":{"file_id":"file-theirs"}}` + "\r\n--b\r\nContent-Disposition: form-data; name=purpose\r\n\r\nbatch\r\n--b--\r\n"
	got := r.send("POST /v1/files", fmt.Sprintf("%sContent-Type: multipart/form-data; boundary=b\nContent-Length: %d\n", signedIn, len(form)), form)
	if err := <-read; got.status != http.StatusNotFound || err == nil {
		t.Errorf("got %v, and the provider read the form with error %v", got, err)
	}
}

func TestAnotherTeamCannotMakeTheGatewayAskAboutAJob(t *testing.T) {
	var asked atomic.Int64
	r := newSharingRig(t, plain, "[]", monthlyTokens, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.Method == http.MethodPost {
			fmt.Fprint(w, `{"id":"resp_1","status":"queued"}`)
		} else if asked.Add(1); r.URL.Path == "/v1/responses/resp_1" {
			fmt.Fprint(w, `{"status":"completed","usage":{"input_tokens":10000,"output_tokens":30000}}`)
		}
	})
	engine.Of(r.policy).AskThrough(r.gateway.Provider(guard.Of(r.policy)))
	started := r.post("/v1/responses", signedIn, `{"background":true}`)
	r.step(started, 200, 1029)
	id := sealedID.FindString(started.body)
	r.step(r.send("DELETE /v1/responses/"+id, asRival, ""), 404, 1029)
	r.step(r.post("/v1/batches", asRival, `{"input_file_id":"file-theirs"}`), 404, 1029)
	if asked.Load() != 0 {
		t.Error("the provider was asked")
	}
	r.step(r.send("DELETE /v1/responses/"+id, signedIn, ""), 200, 40_000)
}

func TestAHandshakeIsNoWayToAList(t *testing.T) {
	r := newSharingRig(t, plain, "[]", monthlyTokens, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"data":[{"id":"resp_1"}]}`) })
	for path, want := range map[string]int{"/v1/responses": http.StatusBadGateway, "/v1/realtime?call_id=rtc_theirs": http.StatusNotFound} {
		if _, status := r.connect(path); status != want {
			t.Errorf("%s got %d, want %d", path, status, want)
		}
	}
}

func TestASocketKeepsTeamsApartAndTheSecretIn(t *testing.T) {
	for _, rules := range []string{monthlyTokens, "rules: {name: tokens, match: {path: /other}, by: org, rate: 1M/month, cost: llm}"} {
		r := newSharingRig(t, plain, "[]", rules, answering(func(p peer, message string) {
			p.say(fmt.Sprintf(`{"response":{"id":"resp_1"},"type":"response.completed","saw":%q}`, message+markedSecret))
		}))
		caller, _ := r.connect("/v1/responses")
		caller.say(create)
		first, _ := caller.hear(1)
		id := sealedID.FindString(fmt.Sprint(first))
		caller.say(`{"type":"response.create","previous_response_id":"` + id + `"}`)
		if got, _ := caller.hear(1); id == "" || !strings.Contains(fmt.Sprint(got), `\"resp_1\" `) || !strings.Contains(fmt.Sprint(got), "}(secret)") {
			t.Errorf("got %q and then %q", first, got)
		}
		caller.say(`{"type":"response.create","previous_response_id":"resp_2"}`)
		if got, status := caller.hear(2); status != websocket.StatusPolicyViolation || !strings.Contains(fmt.Sprint(got), `"status":404`) {
			t.Errorf("with another team's ID, got %q and %d", got, status)
		}
	}
}
