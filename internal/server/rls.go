package server

import (
	"context"
	"fmt"

	"github.com/stint/stint/internal/service/rls"
)

// RLSConfig holds the flags for Envoy's rate limit service.
type RLSConfig struct {
	// Address is empty for none. A bare port is on loopback.
	Address   string
	Cert, Key string
	// ClientCA turns mutual TLS on.
	ClientCA string
}

func openRLS(_ context.Context, n *node) (service, error) {
	config := n.config.RLS
	tlsConfig, err := n.serverTLS(config.Cert, config.Key)
	if err != nil {
		return nil, fmt.Errorf("--rls-cert and --rls-key: %w", err)
	}
	if config.ClientCA != "" {
		if err := n.requireClientCerts(tlsConfig, config.ClientCA); err != nil {
			return nil, fmt.Errorf("--rls-client-ca: %w", err)
		}
	}
	return rls.New(rls.Config{Policy: n.policy, TLS: tlsConfig, Log: n.log})
}
