package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// startBrokers runs one broker, or the nodes of a cluster. The caller stops those that it returns, also after an error.
func startBrokers(opts options, data string, settings []string) (brokers []*weirproc.Process, err error) {
	var peers []string
	if opts.nodes > 1 {
		for range opts.nodes {
			port, err := weirproc.ReservePort()
			if err != nil {
				return nil, err
			}
			defer port.Release() // its node listens by then
			peers = append(peers, port.Address())
		}
		secret := filepath.Join(opts.dir, "secret")
		if err := os.WriteFile(secret, []byte(rand.Text()+rand.Text()), 0o600); err != nil {
			return nil, err
		}
		settings = append(settings, "cluster.peers="+strings.Join(peers, ","), "cluster.secret_file="+secret)
	}
	for i := range max(1, opts.nodes) {
		command := weirproc.Serve(opts.binary, data, settings...)
		if peers != nil {
			command = weirproc.Serve(opts.binary, filepath.Join(data, fmt.Sprint("node-", i)), slices.Concat(settings, []string{"cluster.listen=" + peers[i]})...)
		}
		broker, err := command.Launch()
		if err != nil {
			return brokers, err
		}
		brokers = append(brokers, broker)
	}
	for _, broker := range brokers {
		if err := broker.Ready(); err != nil {
			return brokers, err
		}
	}
	return brokers, nil
}

func stopBrokers(brokers []*weirproc.Process) (err error) {
	for _, broker := range brokers {
		if status, stopErr := broker.Stop(); stopErr != nil || status != 0 {
			err = errors.Join(err, stopErr, fmt.Errorf("weir stopped with status %d:\n%s", status, broker.Output()))
		}
	}
	return err
}
