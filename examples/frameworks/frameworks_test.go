package frameworks

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/stint/stint"
	"github.com/stint/stint/policy"
)

const rules = `
rules:
  - {name: client, match: {path: /report}, by: ip, rate: 2/h}
  - {name: heavy, match: {path: /report}, by: ip, rate: 1/h, over: degrade}
  - {name: guesses, match: {path: /secret/*}, by: ip, rate: 1/h, count: {status: 404}}
`

func TestEachFrameworkLimitsDegradesAndShowsItsStatus(t *testing.T) {
	gin.SetMode(gin.TestMode)
	for name, build := range map[string]func(stint.Gate) http.Handler{"net/http": NetHTTP, "chi": Chi, "Gin": Gin, "Echo": Echo} {
		t.Run(name, func(t *testing.T) {
			lim := stint.New(stint.Config{})
			defer lim.Close()
			gate, err := policy.Parse("rules", []byte(rules), lim)
			if err != nil {
				t.Fatal(err)
			}
			defer gate.Close()
			handler := build(gate)
			for _, step := range []struct{ path, want string }{
				{"/report", "200 1 full report"},
				{"/report", "200 0 summary"},
				{"/report", `429 0 {"error":{"code":"RATE_LIMIT_EXCEEDED"`},
				{"/secret/a", "404 0"},
				{"/secret/b", "429 0"}, // only if the gate saw the router's own 404
			} {
				w := httptest.NewRecorder()
				handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, step.path, nil))
				got := fmt.Sprintf("%d %s %s", w.Code, w.Result().Header.Get("X-RateLimit-Remaining"), w.Body)
				if !strings.HasPrefix(got, step.want) {
					t.Errorf("%s: got %s, want %s", step.path, got, step.want)
				}
			}
		})
	}
}
