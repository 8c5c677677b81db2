package policy_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/stint/stint"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/stinthttp"
)

func Example() {
	lim := stint.New(stint.Config{})
	defer lim.Close()

	rules, err := policy.Parse("stint.yaml", []byte(`
rules:
  - {name: api, by: ip, rate: 100/min}
  - {name: export, match: {path: /export}, by: ip, rate: 2/h}
`), lim)
	if err != nil {
		log.Print(err)
		return
	}
	defer rules.Close()

	app := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	handler := stinthttp.Middleware(rules, stinthttp.Config{})(app)
	for _, path := range []string{"/export", "/Export/", "/a/../export", "/items"} {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(w.Code, path)
	}
	// Output:
	// 200 /export
	// 200 /Export/
	// 429 /a/../export
	// 200 /items
}

func ExampleMistakes() {
	lim := stint.New(stint.Config{})
	defer lim.Close()

	_, err := policy.Parse("stint.yaml", []byte("rules: [{name: api, by: ip, rate: 100/min, brust: 20}]"), lim)
	fmt.Println(err)
	// Output: stint.yaml:1:44: a rule has no field "brust"; did you mean burst?
}
