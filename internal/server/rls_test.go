package server_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/stint/stint/internal/server"
	"github.com/stint/stint/internal/testing/policytest"
	"github.com/stint/stint/internal/testing/testkit"
)

// selfSigned writes a certificate for loopback that is its own authority.
func selfSigned(t *testing.T) (pair tls.Certificate, certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	certFile, keyFile = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	pair, err = tls.LoadX509KeyPair(certFile, keyFile)
	must(t, err)
	return pair, certFile, keyFile
}

func TestMutualTLSAdmitsOnlyKnownClientsAndReloads(t *testing.T) {
	own, certFile, keyFile := selfSigned(t)
	known, authority, _ := selfSigned(t)
	stranger, nextAuthority, _ := selfSigned(t)
	reload := make(chan os.Signal)
	addr := run(t, server.Config{Limit: "1/s", Reload: reload, RLS: server.RLSConfig{Address: "0", Cert: certFile, Key: keyFile, ClientCA: authority}})["rls"]
	roots := x509.NewCertPool()
	roots.AddCert(own.Leaf)
	admits := func(certs ...tls.Certificate) bool {
		_, err := grpc_health_v1.NewHealthClient(dial(t, addr, &tls.Config{RootCAs: roots, Certificates: certs})).Check(t.Context(), nil)
		return err == nil
	}
	if !admits(known) || admits(stranger) || admits() {
		t.Errorf("admits the known %t, a stranger %t, no certificate %t", admits(known), admits(stranger), admits())
	}
	must(t, os.Rename(nextAuthority, authority))
	reload <- os.Interrupt
	testkit.Eventually(t, "the new authority", func() bool { return admits(stranger) })
	if admits(known) {
		t.Error("the old authority still holds")
	}
}

func TestABarePortIsOnLoopback(t *testing.T) {
	addrs := run(t, server.Config{Limit: "1/s", Decide: server.DecideConfig{Address: "0"}, RLS: server.RLSConfig{Address: "0"}})
	for _, name := range []string{"decide", "rls"} {
		if !addrs[name].(*net.TCPAddr).IP.IsLoopback() {
			t.Errorf("%s listens on %s", name, addrs[name])
		}
	}
}

func TestOnlyTheNamedRangesMayAskForDecisions(t *testing.T) {
	for ranges, want := range map[string]bool{"127.0.0.1": true, "192.0.2.0/24": false} {
		addrs := run(t, server.Config{Limit: "1/s", AllowFrom: []string{ranges}, Decide: server.DecideConfig{Address: "0"}, RLS: server.RLSConfig{Address: "0"}})
		_, rlsErr := grpc_health_v1.NewHealthClient(dial(t, addrs["rls"], nil)).Check(t.Context(), nil)
		res, decideErr := http.Get("http://" + addrs["decide"].String() + "/healthcheck")
		if decideErr == nil {
			res.Body.Close()
		}
		if (rlsErr == nil) != want || (decideErr == nil) != want {
			t.Errorf("with %s allowed, loopback got %v from --rls and %v from --decide", ranges, rlsErr, decideErr)
		}
	}
}

func TestListenersRefuseToStartOnAMistake(t *testing.T) {
	_, certFile, keyFile := selfSigned(t)
	slots := policytest.File(t, `rules: [{name: slots, by: ip, concurrency: 1}]`)
	for says, config := range map[string]server.Config{
		"--decide-api-only":        {PolicyFile: slots, Decide: server.DecideConfig{Address: "0"}},
		"--rls never sees":         {PolicyFile: slots, RLS: server.RLSConfig{Address: "0"}},
		"--decide-token is blank":  {Limit: "1/s", Decide: server.DecideConfig{Address: "0", Token: " \n"}},
		"--allow-from: \"office\"": {Limit: "1/s", AllowFrom: []string{"office"}, RLS: server.RLSConfig{Address: "0"}},
		"--allow-from is for":      {Limit: "1/s", AllowFrom: []string{"private"}, Upstream: "3000"},
		"give --rls-cert":          {Limit: "1/s", RLS: server.RLSConfig{Address: "0", ClientCA: certFile}},
		"holds no PEM certificate": {Limit: "1/s", RLS: server.RLSConfig{Address: "0", Cert: certFile, Key: keyFile, ClientCA: keyFile}},
	} {
		config.Log = slog.New(slog.DiscardHandler)
		config.Ready = func(map[string]net.Addr) { t.Fatalf("%s: it started", says) }
		if err := server.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}
