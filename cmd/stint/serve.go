package main

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/stint/stint/internal/server"
)

func serveCommand() *cobra.Command {
	var (
		config              server.Config
		logFormat, logLevel string
		finishAdmin         func()
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Put limits in front of an HTTP service",
		Long: `Put limits in front of an HTTP service.

Each flag is also a variable: --state-dir is STINT_STATE_DIR. The flag wins.
The policy is read again when its file changes, and on SIGHUP.`,
		Example: `  stint serve --upstream http://127.0.0.1:3000 --limit 100/min
  stint serve --upstream http://127.0.0.1:3000 --config stint.yaml --store redis://127.0.0.1:6379
  stint serve --decide 8081 --rls 8082 --config stint.yaml`,
		Args:    cobra.NoArgs,
		PreRunE: flagsFromEnv,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.Log, err = newLogger(cmd.ErrOrStderr(), logFormat, logLevel); err != nil {
				return err
			}
			slog.SetDefault(config.Log)
			config.StateByAddress = !cmd.Flags().Changed("state-dir")
			finishAdmin()
			hangups := make(chan os.Signal, 1)
			signal.Notify(hangups, syscall.SIGHUP)
			defer signal.Stop(hangups)
			config.Reload = hangups
			if config.Upstream != "" || config.RLS.Address != "" { // --decide alone discards little, and is faster in a small heap
				defer runtime.KeepAlive(heapFloor())
			}
			return server.Run(cmd.Context(), config)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&config.PolicyFile, "config", "c", "", "the policy `file`")
	flags.StringVar(&config.Limit, "limit", "", "in place of a policy, a `rate` for each client address, such as 100/min")
	flags.StringSliceVar(&config.TrustedProxies, "trusted-proxies", nil, "address `ranges` whose X-Forwarded-For is believed, or \"private\"")
	flags.StringVar(&config.Upstream, "upstream", "", "the `URL` of the service to protect: http, https or h2c")
	flags.StringVar(&config.Listen, "listen", ":8080", "the gateway's `address`")
	flags.BoolVar(&config.RewriteHost, "rewrite-host", false, "send the upstream's name as Host, in place of the caller's")
	flags.DurationVar(&config.UpstreamTimeout, "upstream-timeout", 10*time.Minute, "how long the upstream may take to begin an answer")
	flags.StringVar(&config.TLSCert, "tls-cert", "", "serve the gateway over TLS, with this PEM certificate `file`")
	flags.StringVar(&config.TLSKey, "tls-key", "", "the certificate's PEM key `file`")
	flags.StringVar(&config.Decide.Address, "decide", "", "answer proxies and services over HTTP at this `address`; a bare port is on loopback")
	flags.StringVar(&config.Decide.Token, "decide-token", "", "a `secret` that callers of --decide must send as Stint-Token; best set as STINT_DECIDE_TOKEN")
	flags.BoolVar(&config.Decide.APIOnly, "decide-api-only", false, "turn /check off, so that rules may need a request's body or its end")
	flags.StringVar(&config.RLS.Address, "rls", "", "serve Envoy's rate limit protocol at this `address`; a bare port is on loopback")
	flags.StringVar(&config.RLS.Cert, "rls-cert", "", "serve --rls over TLS, with this PEM certificate `file`")
	flags.StringVar(&config.RLS.Key, "rls-key", "", "that certificate's PEM key `file`")
	flags.StringVar(&config.RLS.ClientCA, "rls-client-ca", "", "admit to --rls only clients with a certificate from an authority in this PEM `file`")
	flags.StringVar(&config.Store, "store", "", "share limits between servers through the Redis at this `URL`")
	flags.StringVar(&config.Namespace, "namespace", "", "a `name` that keeps this service's keys apart in a shared Redis")
	flags.StringVar(&config.StateDir, "state-dir", server.DefaultStateDir(), "the `folder` where usage and bans are saved, with no --store")
	finishAdmin = adminFlags(flags, &config.Admin)
	flags.DurationVar(&config.DrainTimeout, "drain-timeout", 20*time.Second, "how long requests get to finish at a stop")
	flags.StringVar(&logFormat, "log-format", "text", "the log's `format`: text or json")
	flags.StringVar(&logLevel, "log-level", "info", "the lowest `level` to log: debug, info, warn or error")
	onlyOnce(flags, "config", "put all the rules in one file")
	onlyOnce(flags, "limit", "for several limits, write a rule for each in a policy and give --config")
	onlyOnce(flags, "upstream", "a gateway has one upstream, which may be a load balancer")
	return cmd
}

func newLogger(w io.Writer, format, levelName string) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(levelName)) != nil {
		return nil, fmt.Errorf("--log-level: unknown level %q; use debug, info, warn or error", levelName)
	}
	switch options := (&slog.HandlerOptions{Level: level}); format {
	case "text":
		return slog.New(slog.NewTextHandler(w, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(w, options)), nil
	}
	return nil, fmt.Errorf("--log-format: unknown format %q; use text or json", format)
}

// heapFloor makes the collector see a heap of at least 32 MiB. A proxy keeps
// little and discards much, so it would otherwise collect dozens of times a
// second (see bench/gateway). The block is never touched, and a raised GOGC
// would multiply a large key table too. It gives way to the operator's settings.
func heapFloor() []byte {
	if os.Getenv("GOGC") != "" {
		return nil
	}
	return make([]byte, 32<<20)
}
