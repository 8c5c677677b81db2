package stinthttp_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/stint/stint"
	"github.com/stint/stint/stinthttp"
)

func ExamplePerClient() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	handler := stinthttp.PerClient(stint.PerMinute(2))(mux)

	for range 3 {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code, w.Header().Get("X-RateLimit-Remaining"))
	}
	// Output:
	// 200 1
	// 200 0
	// 429 0
}

func ExampleLimit() {
	lim := stint.New(stint.Config{})
	defer lim.Close()
	perClient := stint.TokenBucket("client", stint.PerMinute(60), 20)
	inFlight := stint.Concurrency("in-flight", 100)

	limit := stinthttp.Limit(lim, func(r *http.Request) []stint.Claim {
		return []stint.Claim{perClient.For(stinthttp.ClientKey(r)), inFlight.For("all")}
	})
	handler := limit(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		d, _ := stinthttp.DecisionFrom(r.Context())
		fmt.Println(d.Remaining, "left of", d.Limit.Name())
	}))

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	// Output: 19 left of client
}

func ExampleMiddleware() {
	lim := stint.New(stint.Config{})
	defer lim.Close()
	paced := lim.Waiting(stint.LeakyBucket("printer", stint.PerSecond(100), 10).For("all"))
	handler := stinthttp.Middleware(paced, stinthttp.Config{})(http.NotFoundHandler())

	for range 2 { // the second waits its turn
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
		fmt.Println(w.Code)
	}
	// Output:
	// 404
	// 404
}
