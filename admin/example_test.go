package admin_test

import (
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/stint/stint"
	"github.com/stint/stint/admin"
	"github.com/stint/stint/policy"
)

func Example() {
	token := "a-long-random-secret" // from the environment, in a real program
	lim := stint.New(stint.Config{})
	defer lim.Close()
	rules, err := policy.Parse("stint.yaml", []byte("rules: [{name: guests, by: ip, rate: 60/min}]"), lim)
	if err != nil {
		log.Print(err)
		return
	}
	defer rules.Close()

	dashboard, err := admin.New(lim, admin.Config{Token: token, Policy: rules})
	if err != nil {
		log.Print(err)
		return
	}
	defer dashboard.Close()
	mux := http.NewServeMux()
	mux.Handle("/stint/", http.StripPrefix("/stint", dashboard))

	for _, path := range []string{"/stint/", "/stint/api/top"} {
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		fmt.Println(path, w.Code)
	}
	// Output:
	// /stint/ 200
	// /stint/api/top 401
}
