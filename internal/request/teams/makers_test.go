package teams

import (
	"net/http"
	"testing"

	"github.com/stint/stint/internal/core/ledger"
)

func TestOnlyItsMakerDeletesAFileOfASharedStore(t *testing.T) {
	store := &flaky{Ledger: ledger.NewMemory()}
	before, a := accountWith("sk-one", store), accountWith("sk-one", store, "vs_handbook")
	upload := func(a *Account, id string) string {
		return idIn(t, send(a, research, "POST /v1/files", "").answer(`{"id":"`+id+`"}`), "id")
	}
	own, older := upload(a, "file-a"), upload(before, "file-older")
	store.down = true
	inOutage := upload(a, "file-outage")
	if got := send(a, research, "DELETE /v1/files/"+own, ""); got.status != http.StatusServiceUnavailable {
		t.Errorf("with the store down, got %d", got.status)
	}
	store.down = false

	found := idIn(t, send(a, sales, "POST /v1/vector_stores/vs_handbook/search", `{}`).answer(`{"file_id":"file-a"}`), "file_id")
	salesStore := idIn(t, send(a, sales, "POST /v1/vector_stores", `{}`).answer(`{"id":"vs_b"}`), "id")
	added := idIn(t, send(a, sales, "POST /v1/vector_stores/"+salesStore+"/files", `{"file_id":"`+found+`"}`).answer(`{"id":"file-a"}`), "id")
	for line, want := range map[string]int{
		"GET /v1/files/" + found:                                     http.StatusOK,
		"DELETE /v1/files/" + found:                                  http.StatusForbidden,
		"DELETE /v1/files/" + added:                                  http.StatusForbidden,
		"DELETE /v1/vector_stores/" + salesStore + "/files/" + added: http.StatusOK,
	} {
		if got := send(a, sales, line, ""); got.status != want {
			t.Errorf("%s got %d, want %d", line, got.status, want)
		}
	}

	if cited := idIn(t, send(a, research, "POST /v1/responses", `{}`).answer(`{"file_id":"file-a"}`), "file_id"); cited != own {
		t.Errorf("%s is cited as %s", own, cited)
	}
	parts := idIn(t, send(a, research, "POST /v1/uploads", `{}`).answer(`{"id":"upload_a"}`), "id")
	completed := send(a, research, "POST /v1/uploads/"+parts+"/complete", `{}`).answer(`{"file":{"id":"file-parts"}}`)
	inParts := idIn(t, completed[len(`{"file":`):len(completed)-1], "id")
	for _, id := range []string{own, older, inOutage, inParts} {
		deletion := send(a, research, "DELETE /v1/files/"+id, "")
		if deletion.status != http.StatusOK {
			t.Fatalf("its maker got %d for %s", deletion.status, id)
		}
		deletion.answer(`{}`)
	}
	if got := send(a, research, "DELETE /v1/files/"+own, ""); got.status == http.StatusOK {
		t.Error("the record of a deleted file is kept")
	}
}

func TestASharedThingGivesNoSealForWhatItNames(t *testing.T) {
	const answer = `{"id":"resp_1","previous_response_id":"resp_b","conversation":{"id":"conv_b"}}`
	if got := send(accountWith("sk-one", ledger.NewMemory(), "resp_1"), sales, "GET /v1/responses/resp_1", "").answer(answer); got != answer {
		t.Errorf("got %s", got)
	}
}
