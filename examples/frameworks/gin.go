package frameworks

import (
	"net/http"

	"github.com/gin-gonic/gin"

	"github.com/stint/stint"
	"github.com/stint/stint/stinthttp"
)

// Gin goes inside the middleware, since its own middleware cannot swap in a plain
// ResponseWriter. Serve the result with [http.Server], in place of engine.Run.
func Gin(gate stint.Gate) http.Handler {
	engine := gin.New()
	engine.GET("/report", func(c *gin.Context) { c.String(http.StatusOK, report(c.Request.Context())) })
	return stinthttp.Middleware(gate, stinthttp.Config{})(engine)
}
