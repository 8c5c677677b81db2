// Package frameworks shows one gate in front of net/http, chi, Gin and Echo. It
// is a module of its own, so that Stint's users do not inherit those dependencies.
//
// Each router has GET /report, which answers with less when a rule has degraded the request.
package frameworks

import (
	"context"
	"fmt"
	"net/http"

	"github.com/stint/stint"
	"github.com/stint/stint/stinthttp"
)

// NetHTTP wraps the whole mux, so that unknown paths count too.
func NetHTTP(gate stint.Gate) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /report", serveReport)
	return stinthttp.Middleware(gate, stinthttp.Config{})(mux)
}

func serveReport(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, report(r.Context())) }

func report(ctx context.Context) string {
	if len(stinthttp.Degraded(ctx)) > 0 {
		return "summary"
	}
	return "full report"
}
