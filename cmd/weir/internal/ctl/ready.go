package ctl

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// readiness is what weir ctl ready --json prints. The broker answers in plain text.
type readiness struct {
	Ready bool `json:"ready"`
}

// readyInterval is the pause between the attempts of ready --wait.
const readyInterval = 50 * time.Millisecond

func (c *ctl) readyCommand() *cobra.Command {
	ready := command("ready", "Succeed if the broker serves clients; a health check that needs no token", nil)
	wait := ready.Flags().Bool("wait", false, "ask again until it does, for as long as --timeout")
	ready.RunE = func(command *cobra.Command, _ []string) error {
		ask := c.askReady
		if *wait {
			ask = c.awaitReady
		}
		if err := ask(command.Context()); err != nil {
			return err
		}
		return present(c, compose(readiness{true}), func(p *page, _ readiness) { p.WriteString("ready\n") })
	}
	return ready
}

// awaitReady begins no attempt after the timeout, and returns the error of the last.
func (c *ctl) awaitReady(ctx context.Context) error {
	for began := time.Now(); ; time.Sleep(readyInterval) {
		err := c.askReady(ctx)
		if _, wrong := errors.AsType[UsageError](err); err == nil || wrong || ctx.Err() != nil {
			return err
		}
		if c.timeout > 0 && time.Since(began)+readyInterval >= c.timeout {
			return fmt.Errorf("not ready within %v (--timeout): %w", c.timeout, err)
		}
	}
}

func (c *ctl) askReady(ctx context.Context) error {
	if c.hasNoServer() {
		return nil // a broker holds its run file only while it serves
	}
	to, err := parseEndpoint(c.address())
	if err != nil {
		return err
	}
	transport, err := c.transport(to, c.timeout)
	if err != nil {
		return err
	}
	if _, running := c.local(); running && c.admin == "" && c.ca == "" {
		// The certificate of the broker beside us is for its public name, and this
		// request carries no secret.
		transport.TLSClientConfig = &tls.Config{InsecureSkipVerify: true}
	}
	call, err := http.NewRequestWithContext(ctx, http.MethodGet, to.base+"/readyz", nil)
	if err != nil {
		return err
	}
	response, err := transport.RoundTrip(call)
	if err != nil {
		return c.explainFailure(err)
	}
	defer func() { _ = response.Body.Close() }()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusServiceUnavailable:
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // the status says enough
		if cause, ofNode := strings.CutPrefix(strings.TrimSpace(string(body)), "not ready: this node "); ofNode {
			return fmt.Errorf("the broker at %s is not ready: this node %s", c.address(), cause)
		}
		return fmt.Errorf("the broker at %s is not ready: it is recovering or stopping, or an event loop is stuck", c.address())
	}
	return c.explainRefusal(response, "this command, which sends none")
}
