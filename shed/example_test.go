package shed_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/shed"
	"github.com/stint/stint/stinthttp"
)

func Example() {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(http.ResponseWriter, *http.Request) {})

	gate := shed.New(shed.Config{})
	handler := stinthttp.Middleware(gate, stinthttp.Config{})(mux)

	handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil))
	fmt.Println(gate.Stats().Admitted)
	// Output: 1
}

// A gate also guards work that is not HTTP, such as the use of a pool.
func ExampleFixed() {
	gate := shed.New(shed.Config{Estimator: shed.Fixed(1), MaxWait: time.Millisecond})
	for range 2 {
		ticket, err := gate.Admit(context.Background(), &stint.Request{Priority: stint.Low})
		defer ticket.End(stint.Outcome{})
		fmt.Printf("%v %q %v\n", ticket.Allowed, ticket.Code, err)
	}
	// Output:
	// true "" <nil>
	// false "OVERLOADED" <nil>
}
