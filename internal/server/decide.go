package server

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/stint/stint/internal/httpx/httpserver"
	"github.com/stint/stint/internal/service/decide"
)

// DecideConfig holds the flags for the HTTP decision service.
type DecideConfig struct {
	// Address is empty for none. A bare port is on loopback.
	Address string
	Token   string
	// APIOnly turns /check off.
	APIOnly bool
}

func openDecide(_ context.Context, n *node) (service, error) {
	config := n.config.Decide
	token := strings.TrimSpace(config.Token) // a secret from a file often ends in a newline
	if token == "" && config.Token != "" {
		return nil, errors.New("--decide-token is blank; give a secret, or leave it out")
	}
	settings := decide.Config{Policy: n.policy, Token: token, APIOnly: config.APIOnly, Trusted: n.trusted, Log: n.log}
	if n.config.StateDir != "" {
		settings.SocketDir = filepath.Join(n.config.StateDir, "tickets")
		settings.MarksDir = filepath.Join(n.config.StateDir, n.fleetName()+".tickets")
	}
	handler, err := decide.New(settings)
	if err != nil {
		return nil, err
	}
	n.onClose(handler.Close)
	return decideService{httpserver.New(httpserver.Config{Handler: handler, Log: n.log}), handler, n}, nil
}

// A decideService treats an open ticket as a request under way.
type decideService struct {
	*httpserver.Server
	handler *decide.Handler
	node    *node
}

func (s decideService) Shutdown(ctx context.Context) error {
	err := s.Server.Shutdown(ctx)
	if s.node.memory() == nil || s.node.restart.isReplaced() { // or no process is left to pass an end on
		s.handler.AwaitTickets(ctx)
	}
	return err
}
