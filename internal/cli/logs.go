package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/stint/stint/internal/core/termtext"
	"github.com/stint/stint/internal/logs/accesslog"
	"github.com/stint/stint/internal/logs/replay"
	"github.com/stint/stint/internal/logs/suggest"
	"github.com/stint/stint/internal/rules/spec"
)

// Logs are the access logs that a command was given. With no paths, it reads standard input.
type Logs struct {
	Command string
	Paths   []string
	accesslog.Config
}

func (l Logs) open() (*accesslog.Log, error) {
	if len(l.Paths) == 0 {
		if IsTerminal(l.Stdin) {
			return nil, fmt.Errorf("name an access log, or pipe one in; see \"%s --help\"", l.Command)
		}
		l.Paths = []string{"-"}
	}
	l.OnTerminal = IsTerminal(l.Progress)
	return accesslog.Open(l.Paths, l.Config)
}

// Replay holds the flags of "stint replay".
type Replay struct {
	File     string
	Top      int
	JSON     bool
	PageFile string
}

// Run replays the logs, prints the report, and saves its page if PageFile is set.
func (r Replay) Run(ctx context.Context, out io.Writer, logs Logs) error {
	if r.File == "" {
		return errors.New(`name the policy with --config FILE; "stint suggest" writes one from a log`)
	}
	if r.Top < 0 {
		return fmt.Errorf("--top %d is negative; use 0 or more", r.Top)
	}
	if err := replay.CheckPageFile(r.PageFile); err != nil {
		return err
	}
	policy, err := spec.Load(r.File)
	if err != nil {
		return err
	}
	log, err := logs.open()
	if err != nil {
		return err
	}
	defer log.Close()
	report, err := replay.Run(ctx, log, replay.Config{Policy: policy, Top: r.Top})
	if err != nil {
		return err
	}
	if r.JSON {
		err = termtext.PrintJSON(out, report)
	} else {
		err = report.WriteText(out)
	}
	if err != nil || r.PageFile == "" {
		return err
	}
	return report.SavePage(r.PageFile)
}

// Suggest prints a policy that never refuses the given percentage of the logs' callers.
func Suggest(ctx context.Context, out io.Writer, logs Logs, percentage string, trustedProxies []string, clientHeader string) error {
	share, err := suggest.ParseShare(percentage)
	config := suggest.Config{Share: share, TrustedProxies: trustedProxies, ClientIPHeader: clientHeader}
	if err := cmp.Or(err, config.Check()); err != nil {
		return err
	}
	logs.Rereadable = true
	log, err := logs.open()
	if err != nil {
		return err
	}
	defer log.Close()
	file, err := suggest.Policy(ctx, log, config)
	if err == nil {
		_, err = out.Write(file)
	}
	return err
}
