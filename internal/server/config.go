package server

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/stint/stint/internal/observe/adminapi"
	"github.com/stint/stint/internal/request/clientaddr"
	"github.com/stint/stint/policy"
)

// Config holds the flags of "stint serve". Its errors name them.
type Config struct {
	// Policy, PolicyFile or Limit, a rate for each client address, gives the rules.
	Policy         *policy.Spec
	PolicyFile     string
	Limit          string
	TrustedProxies []string
	// ProxyProtocol has trusted proxies begin each connection to the gateway with a PROXY header.
	ProxyProtocol bool

	// Upstream turns the gateway on, at Listen. So do a policy's upstreams, and this takes what they do not.
	Upstream        string
	Listen          string
	RewriteHost     bool
	UpstreamTimeout time.Duration // 0 is for ever
	TLSCert, TLSKey string

	Decide DecideConfig
	RLS    RLSConfig
	// AllowFrom has the ranges that may call those two. See [callers] for the default.
	AllowFrom []string

	// Store is the URL of a Redis. With none, usage is in memory.
	Store     string
	Namespace string

	// StateDir is where usage in memory is saved. With none, it is not.
	StateDir string
	// StateByAddress names the state file after the first listener's address, so
	// that unrelated servers can share the folder.
	StateByAddress bool

	Admin AdminConfig

	// DrainTimeout is how long requests get to finish at a stop.
	DrainTimeout time.Duration
	// Replace takes over from a running server even if it has another upstream or policy file.
	Replace bool

	// Log is nil for the default logger.
	Log *slog.Logger
	// Reload, if set, asks for the policy and certificates to be read again.
	Reload <-chan os.Signal
	// Ready, if set, is called once all listeners serve, with their addresses by name.
	Ready func(map[string]net.Addr)
}

func (c *Config) check() error {
	switch {
	case c.PolicyFile != "" && c.Limit != "":
		return errors.New("--config and --limit are both given; keep one, or make the limit a rule with \"by: ip\"")
	case c.Policy == nil && c.PolicyFile == "" && c.Limit == "":
		return errors.New("there are no limits; give --limit 100/min for each client address, or --config FILE")
	case c.UpstreamTimeout < 0:
		return errors.New("--upstream-timeout is negative; use 0 to wait for ever")
	case c.Admin.off() && c.Admin.Alerts.Webhook != "":
		return errors.New("--admin off turns alerts off too; give --admin an address, or leave out --alert-webhook")
	case c.Admin.off() && c.Admin.Alerts.NotifyWebhook != "":
		return errors.New("--admin off turns notices off too; give --admin an address, or leave out --notify-webhook")
	case c.DrainTimeout < 0:
		return errors.New("--drain-timeout is negative; use 0 to stop at once")
	}
	return nil
}

// listeners lists what the config turns on. Gateway says that there is an upstream, here or in the policy.
func (c *Config) listeners(gateway bool) ([]*listener, error) {
	var listeners []*listener
	switch {
	case gateway:
		listeners = append(listeners, &listener{name: "gateway", flag: "--listen", addr: c.Listen, open: openGateway})
	case c.TLSCert+c.TLSKey != "":
		return nil, errors.New("--tls-cert and --tls-key are for the gateway, and there is no --upstream; --decide has no TLS, and --rls has --rls-cert")
	case c.ProxyProtocol:
		return nil, errors.New("--proxy-protocol is for the gateway, and there is no --upstream; a proxy names its client to --decide in X-Forwarded-For")
	}
	named, err := clientaddr.ParseRanges(c.AllowFrom...)
	if err != nil {
		return nil, fmt.Errorf("--allow-from: %w", err)
	}
	if len(named) > 0 && c.Decide.Address+c.RLS.Address == "" {
		return nil, errors.New("--allow-from is for --decide and --rls, and neither is given; to keep callers from the gateway, use the policy's block")
	}
	if c.Decide.Address != "" {
		listeners = append(listeners, &listener{
			name: "decide", flag: "--decide", addr: adminapi.Address(c.Decide.Address), open: openDecide, callers: callers(named, c.Decide.Token != ""),
		})
	}
	if c.RLS.Address != "" {
		listeners = append(listeners, &listener{
			name: "rls", flag: "--rls", addr: adminapi.Address(c.RLS.Address), open: openRLS, callers: callers(named, c.RLS.ClientCA != ""),
		})
	}
	if len(listeners) == 0 {
		return nil, errors.New("there is nothing to serve; name the service to protect, as in --upstream http://127.0.0.1:3000 or under the policy's upstreams, or answer a proxy with --decide or --rls")
	}
	if !c.Admin.off() {
		listeners = append(listeners, &listener{name: "admin", flag: "--admin", addr: adminapi.Address(c.Admin.Address), open: openAdmin})
	}
	return listeners, nil
}

// callers says who may connect to a listener whose callers can spend and refund any key's allowance.
// Nil is anyone. Unless ranges are named, one that asks for no credential is closed to the internet.
func callers(named clientaddr.Ranges, asksForCredential bool) clientaddr.Ranges {
	if len(named) > 0 || asksForCredential {
		return named
	}
	return clientaddr.Private
}
