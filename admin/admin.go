// Package admin shows who is being limited and lets an operator act on it.
//
// Call [New] with a limiter and a [Config] that has a token, and mount the
// [Handler] that it returns. That is the dashboard and the admin API of "stint
// serve". It also sends alerts, and logs one refusal a second.
//
//	dashboard, err := admin.New(lim, admin.Config{Token: token, Policy: rules})
//	mux.Handle("/stint/", http.StripPrefix("/stint", dashboard))
package admin

import (
	"cmp"
	"context"
	"embed"
	"io"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stint/stint"
	"github.com/stint/stint/breaker"
	"github.com/stint/stint/internal/core/hidden"
	"github.com/stint/stint/internal/core/periodic"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/observe/fleet"
	"github.com/stint/stint/internal/observe/hitters"
	"github.com/stint/stint/internal/observe/recent"
	"github.com/stint/stint/internal/observe/tally"
	"github.com/stint/stint/policy"
	"github.com/stint/stint/shed"
)

// Config sets up a [Handler]. Only Token is needed.
type Config struct {
	// Token is the bearer token that every call under /api/ must send.
	Token string
	// ReadToken, if set, is a second token for a usage page or a billing job. It can
	// read usage and accounts, and export them. It can change nothing.
	ReadToken string
	// Policy is the policy on the limiter. Without one there are counts and
	// heavy hitters, but no key to look up and nothing to block.
	Policy *policy.Policy
	// Shedder and Breaker are gates of the program's own to show, in place of the policy's.
	Shedder *shed.Gate
	Breaker *breaker.Gate
	// Node names this process in alerts and on the dashboard. The default is the host's name.
	Node string
	// Version is shown in the list of nodes. The default is the version of Stint's module.
	Version string
	// ShowKeys shows the keys that the program gives the limiter as they are.
	// By default all but addresses are hashed, since a key may be a token. A
	// policy always masks its own secrets.
	ShowKeys bool
	Alerts   Alerts
	// Logger records changes, alerts and a sample of refusals. The default is [slog.Default].
	Logger *slog.Logger
}

// A Handler serves the dashboard at /, the API under /api/, and /healthz and
// /readyz. To mount it under a prefix, use [http.StripPrefix].
type Handler struct {
	private
	config  Config
	limiter *stint.Limiter
	store   stint.Store
	log     *slog.Logger
	mux     *http.ServeMux
	fleet   *fleet.Member // see fleet.NewQuestion for asking the other nodes
	started time.Time

	tally     *tally.Tally
	hitters   *hitters.Tracker
	responses tally.Histogram
	timed     atomic.Bool
	draining  adminapi.Draining
	refusals  refusalLog
	bans      banList
	recent    recent.Sample
	reach     *fleet.Question[policy.Temporary, *recent.Count]
	visitors  visitors
	alerts    *alerts

	described  atomic.Pointer[describedPolicy]
	sharedTops [len(windowNames)]*fleet.Shelf[hitters.Report]

	stop func()
}

type private = hidden.Field

// New starts watching a limiter, and any policy on it. Call [Handler.Close] to stop.
func New(lim *stint.Limiter, config Config) (*Handler, error) {
	if err := config.cleanTokens(); err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // on an error, the node is called "stint"
	config.Node = cmp.Or(config.Node, host, "stint")
	h := &Handler{
		config: config, limiter: lim, store: lim.Store(), log: cmp.Or(config.Logger, slog.Default()),
		started: time.Now(), hitters: hitters.New(config.ShowKeys),
	}
	var err error
	h.alerts, err = newAlerts(config.Alerts, config.Node, h.log)
	if err != nil {
		return nil, err
	}
	h.private = hidden.Hide(&h.draining)
	h.route()

	var stopCounting func()
	h.tally, stopCounting = tally.Watch(lim)
	before := h.totals()
	h.alerts.shed, h.refusals.logged = before.Shed, before.Refused+before.Shed
	h.join()
	h.reach = fleet.NewQuestion(h.fleet, "reach-1", h.countRecent)
	h.alerts.start(h.store, h.fleet.Turn)
	h.visitors.start(config.Policy, h.fleet)
	unobserve := lim.Observe(h.observe)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { h.tickEverySecond(ctx) })
	running.Go(func() { h.shareTops(ctx) })
	running.Go(func() { h.fleet.Serve(ctx) })
	running.Go(func() { h.notify(ctx, h.alerts.notices) })
	running.Go(func() { periodic.Every(ctx, recent.TurnEvery, h.recent.Turn) })
	h.stop = sync.OnceFunc(func() {
		unobserve()
		stopCounting()
		cancel()
		running.Wait()
		h.alerts.close()
	})
	return h, nil
}

// Close stops watching, and gives the last alerts up to 3 seconds to go out.
func (h *Handler) Close() error {
	h.stop()
	return nil
}

// observe runs on each request's goroutine.
func (h *Handler) observe(e *stint.Event) {
	draw := rand.Uint32() //nolint:gosec // it only picks samples, and one number serves all three
	h.hitters.Observe(e, draw)
	if h.config.Policy != nil { // with none, there is nothing to preview or look up
		h.recent.Observe(e, draw)
		h.visitors.log.Observe(e, draw)
	}
	switch {
	case e.Kind == stint.EventBan:
		h.alerts.noteBan(e)
	case e.Kind == stint.EventDecision && e.Code != "":
		h.refusals.note(e, h.hitters)
	}
}

// tickEverySecond adds a point to the charts and updates the alerts, as each second of the fleet's clock ends.
func (h *Handler) tickEverySecond(ctx context.Context) {
	untilNext := func() time.Duration {
		return max(time.Second-time.Duration(h.fleet.Now().Nanosecond()), 10*time.Millisecond)
	}
	periodic.Run(ctx, untilNext(), nil, func() time.Duration {
		h.fleet.History.Update()
		h.refusals.flush(h.log, h.totals())
		h.visitors.tick()
		h.alerts.board.Update(time.Now(), h.problems(ctx, time.Now()))
		return untilNext()
	})
}

//go:embed ui
var ui embed.FS

func (h *Handler) route() {
	files, _ := fs.Sub(ui, "ui") // fails only for a name that is not a path
	pages := http.NewServeMux()
	pages.Handle("GET /", http.FileServerFS(files))
	pages.HandleFunc("GET /openapi.yaml", serveOpenAPI)
	pages.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
	pages.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if h.draining.Load() {
			http.Error(w, "draining", http.StatusServiceUnavailable)
			return
		}
		if p := h.config.Policy; p != nil && !p.Ready() {
			http.Error(w, "waiting for the key set at jwks_url, or for the store that has the API keys", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // with the store down too: the node still decides
	})
	h.mux = http.NewServeMux()
	h.mux.Handle("/", pages)
	h.mux.Handle("/api/", h.apiHandler())
}

// ServeHTTP needs the token only under /api/. The dashboard's files hold no data.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("Cache-Control", "no-store")
	h.mux.ServeHTTP(w, r)
}
