// Package settings checks what an operator has set for a cluster, and reads its secret. It does not
// link etcd, so that a program with a single broker can check a configuration too. It holds no state.
package settings

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/weirmq/weir/engine/internal/base/charset"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/base/textfile"
)

const (
	minPeers       = 3
	minSecretBytes = 32
	maxSecretBytes = 64 << 10

	makeSecret = "make one with: head -c 32 /dev/urandom | base64"
)

var (
	hostPattern    = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*\.?$`)
	numericPattern = regexp.MustCompile(`^[\d.]+$`)
)

// Settings has the keys under cluster. With all of them empty there is no cluster.
type Settings struct {
	Listen, Advertise string
	Peers             []string
	SecretFile        string
}

// Name is this node's: the address by which its peers reach it.
func (s Settings) Name() string {
	if s.Advertise != "" {
		return s.Advertise
	}
	return s.Listen
}

// Check returns the first setting that cannot be used, or nil.
func (s Settings) Check() *setting.Error {
	if s.Listen == "" {
		if s.Advertise == "" && len(s.Peers) == 0 && s.SecretFile == "" {
			return nil
		}
		return setting.Errorf("cluster.listen", "it is empty, but other settings of the cluster are not; give this node's host:port, or remove them")
	}
	switch wildcard, err := parse(s.Listen); {
	case err != nil:
		return setting.Wrap("cluster.listen", err)
	case s.Advertise != "":
		if err := checkName(s.Advertise); err != nil {
			return setting.Wrap("cluster.advertise", err)
		}
	case wildcard:
		return setting.Errorf("cluster.advertise", "it is needed, since cluster.listen is %q, which peers cannot dial; give this node's address as cluster.peers has it", s.Listen)
	}
	if err := s.checkPeers(); err != nil {
		return setting.Wrap("cluster.peers", err)
	}
	_, err := s.Secret()
	return setting.Wrap("cluster.secret_file", err)
}

func (s Settings) checkPeers() error {
	for i, peer := range s.Peers {
		if err := checkName(peer); err != nil {
			return err
		}
		if slices.ContainsFunc(s.Peers[:i], func(earlier string) bool { return strings.EqualFold(earlier, peer) }) {
			return fmt.Errorf("%q is listed twice", peer)
		}
	}
	if len(s.Peers) < minPeers {
		return fmt.Errorf("it lists %d, and a cluster needs at least %d nodes to outlive one; list them all, this one too", len(s.Peers), minPeers)
	}
	if !slices.Contains(s.Peers, s.Name()) {
		return fmt.Errorf("this node, %q, is not among %s; list it as it is spelled there, or set cluster.advertise to its entry", s.Name(), strings.Join(s.Peers, ", "))
	}
	return nil
}

// checkName accepts an address that can be dialled.
func checkName(address string) error {
	wildcard, err := parse(address)
	if err == nil && wildcard {
		return fmt.Errorf("%q names no host that a peer could dial", address)
	}
	return err
}

// parse checks an address, and reports whether it stands for all of a machine's.
func parse(address string) (wildcard bool, err error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil || net.JoinHostPort(host, port) != address {
		return false, fmt.Errorf("%q is not host:port, as in 10.0.0.1:7883, weir-1:7883 or [fd00::1]:7883", address)
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 || port[0] == '0' {
		return false, fmt.Errorf("the port of %q is not a number from 1 to 65535", address)
	}
	if ip, err := netip.ParseAddr(host); err == nil && ip.Zone() == "" {
		return ip.IsUnspecified(), nil
	}
	if host != "" && (!hostPattern.MatchString(host) || numericPattern.MatchString(host)) {
		return false, fmt.Errorf("the host of %q is neither an IP address nor a name", address)
	}
	return host == "", nil
}

// Secret reads the secret. A byte-order mark, the kind of line ends and the space around a text do not
// count. A file that is not text counts as it is.
func (s Settings) Secret() ([]byte, error) {
	if s.SecretFile == "" {
		return nil, errors.New("it is empty, and the nodes need a file with the same secret; " + makeSecret)
	}
	file, err := textfile.Open(s.SecretFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // only read
	secret, err := io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	if err != nil {
		return nil, err
	}
	if len(secret) > maxSecretBytes {
		return nil, fmt.Errorf("%s has more than %d bytes, so it is hardly a secret; %s", s.SecretFile, maxSecretBytes, makeSecret)
	}
	if text, err := charset.Decode(secret); err == nil && utf8.Valid(text) {
		secret = bytes.TrimSpace(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")))
	}
	if len(secret) < minSecretBytes {
		return nil, fmt.Errorf("the secret in %s has %d bytes, and needs at least %d; %s", s.SecretFile, len(secret), minSecretBytes, makeSecret)
	}
	return secret, nil
}
