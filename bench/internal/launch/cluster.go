//go:build linux

package launch

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// clusterNodes is the size of a WeirCluster.
const clusterNodes = 3

func (s site) secretFile() string { return filepath.Join(s.directory, "secret") }

// clusterArguments returns those that make a node of a broker, or none for a single one.
func (s site) clusterArguments() []string {
	if s.peers == "" {
		return nil
	}
	return []string{"--set", "cluster.listen=" + s.peer.String(), "--set", "cluster.peers=" + s.peers, "--set", "cluster.secret_file=" + s.secretFile()}
}

// introduce gives prepared processes their peers and one secret.
func introduce(nodes []*Process) (err error) {
	var peers []string
	for _, p := range nodes {
		peers = append(peers, p.peer.String())
	}
	secret := []byte(rand.Text() + rand.Text())
	for _, p := range nodes {
		p.peers = strings.Join(peers, ",")
		err = errors.Join(err, os.WriteFile(p.secretFile(), secret, 0o600))
	}
	return err
}

// awaitReady returns once a node says that it serves.
func (p *Process) awaitReady(ctx context.Context) error {
	client := http.Client{Timeout: time.Second, Transport: &http.Transport{DisableKeepAlives: true}}
	for deadline := time.After(startTimeout); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-p.exited:
			return p.exitError()
		case <-deadline:
			return fmt.Errorf("a node of %s was not ready within %v%s", p.broker.Kind, startTimeout, p.lastWords())
		case <-time.After(readyInterval):
		}
		if response, err := client.Get("http://" + p.admin.String() + "/readyz"); err == nil {
			_ = response.Body.Close() // Only the status matters.
			if response.StatusCode == http.StatusOK {
				return nil
			}
		}
	}
}
