package main

import (
	"cmp"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/stint/stint/internal/cli"
	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/server"
)

func serveCommand() *cobra.Command {
	var (
		config              server.Config
		logFormat, logLevel string
		finishAdmin         func()
		detach              bool
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Put limits in front of an HTTP service",
		Long: `Put limits in front of an HTTP service.

Each flag is also a variable: --state-dir is STINT_STATE_DIR. The flag wins.
The policy is read again when its file changes, and on SIGHUP.
To restart with no gap, run the command again: the new process takes over.`,
		Example: `  stint serve --upstream http://127.0.0.1:3000 --limit 100/min
  stint serve --upstream http://127.0.0.1:3000 --config stint.yaml --store redis://127.0.0.1:6379
  stint serve --decide 8081 --rls 8082 --config stint.yaml`,
		Args:    cobra.NoArgs,
		PreRunE: flagsFromEnv,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if detach && !cli.Detached() {
				return cli.Detach(cmd.Context(), cmd.ErrOrStderr())
			}
			config.StateByAddress = !cmd.Flags().Changed("state-dir")
			finishAdmin()
			return cli.Serve(cmd.Context(), cmd.ErrOrStderr(), config, logFormat, logLevel)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&config.PolicyFile, "config", "c", "", "the policy `file`")
	flags.StringVar(&config.Limit, "limit", "", "in place of a policy, a `rate` for each client address, such as 100/min")
	flags.StringSliceVar(&config.TrustedProxies, "trusted-proxies", nil, "address `ranges` whose X-Forwarded-For is believed, or \"private\"")
	flags.BoolVar(&config.ProxyProtocol, "proxy-protocol", false, "read the client's address from the PROXY header that trusted proxies send to the gateway")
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
	flags.StringSliceVar(&config.AllowFrom, "allow-from", nil, "address `ranges` that may call --decide and --rls; with no token or client certificates, the default is \"private\"")
	flags.StringVar(&config.Store, "store", "", "share limits between servers through the Redis at this `URL`")
	flags.StringVar(&config.Namespace, "namespace", "", "a `name` that keeps this service's keys apart in a shared Redis")
	flags.StringVar(&config.StateDir, "state-dir", server.DefaultStateDir(), "the `folder` where usage and bans are saved")
	finishAdmin = adminFlags(flags, &config.Admin)
	flags.DurationVar(&config.DrainTimeout, "drain-timeout", 20*time.Second, "how long requests get to finish at a stop")
	flags.BoolVar(&config.Replace, "replace", false, "take over from a running server even if its --upstream or --config differs")
	flags.BoolVar(&detach, "detach", false, "serve in the background, and return once requests are being taken")
	flags.StringVar(&logFormat, "log-format", "text", "the log's `format`: text or json")
	flags.StringVar(&logLevel, "log-level", "info", "the lowest `level` to log: debug, info, warn or error")
	onlyOnce(flags, "config", "put all the rules in one file")
	onlyOnce(flags, "limit", "for several limits, write a rule for each in a policy and give --config")
	onlyOnce(flags, "upstream", "list several under upstreams in a policy; each is one URL, which may be a load balancer")
	return cmd
}

// adminFlags adds the flags of "stint serve" for the admin API and alerts. Call
// finish once they are parsed. Secrets have no flags, which other users could read.
func adminFlags(flags *pflag.FlagSet, config *server.AdminConfig) (finish func()) {
	flags.StringVar(&config.Address, "admin", adminapi.DefaultAddress, "the `address` of the dashboard, the admin API and /metrics, or \"off\"")
	flags.StringVar(&config.Node, "node", "", "this server's `name` in alerts and on the dashboard (default the host's)")
	flags.StringVar(&config.Alerts.Webhook, "alert-webhook", "", "send alerts to this `URL`")
	flags.StringVar(&config.Alerts.Format, "alert-format", "", "the webhook's `format`: json, slack, dingtalk or feishu (default by its host)")
	flags.StringVar(&config.Alerts.NotifyWebhook, "notify-webhook", "", "send the notices of rules with notify to this `URL` (default --alert-webhook)")
	flags.IntVar(&config.Alerts.Refusals, "alert-refusals", 1000, "alert when a rule refuses this `many` requests in a minute; never if 0")
	return func() {
		config.Version = version()
		config.Fallback = !flags.Changed("admin")
		config.Alerts.Refusals = cmp.Or(config.Alerts.Refusals, -1) // to the library, 0 is the default
		config.Token = strings.TrimSpace(os.Getenv(adminapi.TokenVariable))
		config.ReadToken = os.Getenv(adminapi.ReadTokenVariable)
		config.Alerts.Secret = strings.TrimSpace(os.Getenv("STINT_ALERT_SECRET"))
	}
}
