package frameworks

import (
	"net/http"

	"github.com/go-chi/chi/v5"

	"github.com/stint/stint"
	"github.com/stint/stint/stinthttp"
)

// Chi takes the middleware as it is. Put nothing before it that copies a client's
// headers into RemoteAddr; list your proxies in the config instead.
func Chi(gate stint.Gate) http.Handler {
	router := chi.NewRouter()
	router.Use(stinthttp.Middleware(gate, stinthttp.Config{}))
	router.Get("/report", serveReport)
	return router
}
