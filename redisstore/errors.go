package redisstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	errNotSent  = errors.New("the call was not sent")
	errBadReply = errors.New("the script's reply has the wrong length")
)

// commands are those that the store runs, in the syntax of a Redis ACL.
const commands = "+@connection +eval +evalsha +time +@string +@hash +@sortedset +del +unlink +pttl +pexpire +pexpireat +info +wait +bgsave"

// timeoutError is how long Redis failed to answer for.
type timeoutError time.Duration

func (e timeoutError) Error() string { return fmt.Sprintf("no answer within %v", time.Duration(e)) }

// fromRedis reports whether an error came from Redis itself.
func fromRedis(err error) bool {
	var reply redis.Error
	return errors.As(err, &reply)
}

// mentions reports whether any of the words is in the error. It looks beyond the prefix,
// because before Redis 7 a script wraps the errors of its commands.
func mentions(err error, words ...string) bool {
	text := err.Error()
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// needsSmallerGroups reports that nothing ran, and that Redis would take fewer keys at a time.
func needsSmallerGroups(err error) bool {
	return fromRedis(err) && (spansSlots(err) || mentions(err, "TRYAGAIN"))
}

// spansSlots reports that a call's keys had to share a hash slot. The second wording is that of
// Alibaba Cloud's proxy.
func spansSlots(err error) bool { return mentions(err, "CROSSSLOT", "must be in same slot") }

// mayHaveRun reports that Redis may have charged a call that failed.
func mayHaveRun(err error) bool {
	var op *net.OpError
	unsent := errors.Is(err, errNotSent) || errors.Is(err, redis.ErrPoolTimeout) || errors.As(err, &op) && op.Op == "dial"
	return !unsent && !fromRedis(err)
}

// fixFor tells the user how to fix a failure that will not go away by itself. It is empty for
// an outage.
func fixFor(err error) string {
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.As(err, new(x509.HostnameError)):
		return "write the URL's host as the server's certificate names it"
	case errors.As(err, &certificate):
		return "check the server's certificate, and give its authority as ca_file"
	case errors.As(err, new(tls.RecordHeaderError)):
		return "the server does not speak TLS; use redis:// in place of rediss://"
	case mentions(err, "remote error: tls"):
		return "check the client certificate, cert_file and key_file"
	case mentions(err, "can't parse", "invalid reply"):
		return "the server does not speak Redis's protocol; check the host and port"
	case mentions(err, "sentinels") && mentions(err, "WRONGPASS", "NOAUTH"):
		return "check sentinel_username and sentinel_password"
	case mentions(err, "WRONGPASS", "NOAUTH", "without any password configured"):
		return "check the user and password"
	case mentions(err, "sentinels") && mentions(err, "redis: nil"):
		return "the Sentinels know no primary of that name"
	case !fromRedis(err):
		return ""
	case mentions(err, "LOADING", "READONLY", "OOM ", "BUSY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "NOREPLICAS", "MISCONF", "NOSCRIPT", "max number of clients"):
		return ""
	case mentions(err, "bad lua script for redis cluster"):
		return "Alibaba Cloud's proxy refuses a script that keeps a key in a variable; set the instance's script_check_enable to 0"
	case mentions(err, "NOPERM", "ACL", "can't run this command", "can't access"):
		return "the user needs the namespace's keys, and " + commands
	case mentions(err, "MOVED", "ASK "):
		return "the server is part of a Cluster; use redis+cluster:// or a ClusterClient"
	case mentions(err, "cluster support disabled"):
		return "the server is not part of a Cluster; use redis://"
	case mentions(err, "DB index"):
		return "check the database number"
	case mentions(err, "unknown command"):
		return "the server lacks that command; if it is a Sentinel use redis+sentinel://host:port/primary, and otherwise enable " + commands
	case mentions(err, "ERR syntax error", "after non deterministic commands"): // SET has no PXAT, or a script may not write after TIME
		return "Stint needs Redis 6.2 or later, or Valkey"
	}
	return "the server refused Stint's script, for the reason that it gives"
}

// sentinelError returns an error with the right URL if the store was pointed at a Sentinel as
// if it held the data.
func (s *Store) sentinelError(ctx context.Context) error {
	if s.directClient == nil {
		return nil
	}
	primaries, err := withTimeout(ctx, s.backgroundTimeout(), func(ctx context.Context) ([]map[string]string, error) {
		list := redis.NewMapStringStringSliceCmd(ctx, "sentinel", "masters")
		_ = s.directClient.Process(ctx, list) // the command keeps its error
		return list.Result()
	})
	if err != nil || len(primaries) == 0 {
		return nil //nolint:nilerr // it is no Sentinel
	}
	options, scheme := s.directClient.Options(), "redis"
	if options.TLSConfig != nil {
		scheme = "rediss"
	}
	return fmt.Errorf("redisstore: the server is a Sentinel; use %s+sentinel://%s/%s", scheme, options.Addr, url.PathEscape(primaries[0]["name"]))
}

// setupError returns an error if failure shows that the store is set up wrongly. Once Redis has
// accepted the setup, every failure is an outage, so that a password that is changed later does
// not take the service down.
func (s *Store) setupError(failure error) error {
	if s.health.setupAccepted.Load() {
		return nil
	}
	return asSetupError(failure)
}

func asSetupError(failure error) error {
	if fix := fixFor(failure); fix != "" {
		return fmt.Errorf("redisstore: %w: %s", failure, fix)
	}
	return nil
}
