package frameworks

import (
	"net/http"

	"github.com/labstack/echo/v5"

	"github.com/stint/stint"
	"github.com/stint/stint/stinthttp"
)

// Echo goes inside the middleware. Echo writes a handler's error only after its
// own middleware has returned, so through WrapMiddleware a gate would miss the status.
func Echo(gate stint.Gate) http.Handler {
	e := echo.New()
	e.GET("/report", func(c *echo.Context) error { return c.String(http.StatusOK, report(c.Request().Context())) })
	return stinthttp.Middleware(gate, stinthttp.Config{})(e)
}
