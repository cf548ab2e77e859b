package ctl

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/weirmq/weir/cmd/weir/internal/runfile"
	"github.com/weirmq/weir/cmd/weir/internal/textfile"
	"github.com/weirmq/weir/engine/api"
)

const (
	defaultAdmin = "127.0.0.1:9883"
	defaultData  = "./weir-data"
	tokenFile    = "admin.token"
	// maxRefusal is the most that is read of an answer that is an error.
	maxRefusal = 1 << 20
)

func (c *ctl) variable(name string) string {
	for _, variable := range c.Environment {
		if value, ok := strings.CutPrefix(variable, name+"="); ok {
			return value
		}
	}
	return ""
}

// local returns what the broker beside us says of itself, if one does.
func (c *ctl) local() (broker runfile.Broker, running bool) {
	return runfile.Read(c.variable(runfile.Variable))
}

func (c *ctl) namedAddress() string {
	return cmp.Or(c.admin, c.variable("WEIR_ADMIN"), c.variable("WEIR_ADMIN_LISTEN"))
}

func (c *ctl) address() string {
	local, _ := c.local()
	return cmp.Or(c.namedAddress(), local.Admin, c.variable("WEIR_DEFAULT_ADMIN"), defaultAdmin)
}

func (c *ctl) dataDirectory() string {
	local, _ := c.local()
	return cmp.Or(c.data, c.variable("WEIR_DATA"), c.variable("WEIR_STORE_DIR"), local.Data, c.variable("WEIR_DEFAULT_DATA"), defaultData)
}

// hasNoServer reports that the broker meant is the one beside us, which has no admin address.
func (c *ctl) hasNoServer() bool {
	local, running := c.local()
	return running && local.Admin == "" && c.namedAddress() == ""
}

// findToken returns the token and where it is from. Flags beat variables.
func (c *ctl) findToken() (token, source string, err error) {
	if c.token != "" {
		return c.token, "--token", nil
	}
	inherited := c.variable("WEIR_ADMIN_TOKEN")
	path := filepath.Join(c.dataDirectory(), tokenFile)
	content, err := textfile.Read(path)
	if inherited != "" && (c.data == "" || errors.Is(err, fs.ErrNotExist)) {
		return inherited, "WEIR_ADMIN_TOKEN", nil
	}
	if err != nil {
		advice := "name the broker's data directory with --data"
		if _, dirErr := os.Stat(c.dataDirectory()); dirErr == nil && errors.Is(err, fs.ErrNotExist) {
			advice = "a broker makes that file when it is first ready, so ask weir ctl ready; or " + advice
		} else if errors.Is(err, fs.ErrNotExist) {
			advice += " (a node has none until its cluster has formed)"
		}
		return "", "", fmt.Errorf("no token: %w; %s, or give --token or WEIR_ADMIN_TOKEN", err, advice)
	}
	return string(content), path, nil
}

// endpoint is where to dial, and the start of the URLs there.
type endpoint struct{ network, address, base string }

func parseEndpoint(text string) (endpoint, error) {
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok {
		scheme, rest = "tcp", text
	}
	if scheme == "unix" && rest != "" {
		return endpoint{"unix", rest, "http://localhost"}, nil
	}
	scheme = map[string]string{"tcp": "http", "http": "http", "tls": "https", "https": "https"}[scheme]
	host, port, err := net.SplitHostPort(strings.TrimSuffix(rest, "/"))
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || scheme == "" || strings.ContainsAny(host, "/@?# ") {
		return endpoint{}, wrongCall("%q is not an admin address: write host:port, tls://host:port or unix://PATH", text)
	}
	if host == "" || net.ParseIP(host).IsUnspecified() { // as the broker's own variable may have it
		host = "127.0.0.1"
	}
	address := net.JoinHostPort(host, port)
	return endpoint{"tcp", address, (&url.URL{Scheme: scheme, Host: address}).String()}, nil
}

// transport knows no proxy, and unlike an http.Client follows no redirect, so the
// token goes to the address that was named and nowhere else.
func (c *ctl) transport(to endpoint, patience time.Duration) (*http.Transport, error) {
	transport := &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, TLSHandshakeTimeout: c.timeout,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			conn, err := (&net.Dialer{Timeout: c.timeout}).DialContext(ctx, to.network, to.address)
			if err != nil || patience <= 0 {
				return conn, err
			}
			return watchedConn{conn, patience}, nil
		},
	}
	if c.ca == "" {
		return transport, nil
	}
	if !strings.HasPrefix(to.base, "https:") {
		return nil, wrongCall("--ca needs a tls:// address; %s would get the token in the clear", c.address())
	}
	pem, err := textfile.Read(c.ca)
	if err != nil {
		return nil, wrongCall("--ca: %w", err)
	}
	transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		return nil, wrongCall("--ca: %s holds no PEM certificate", c.ca)
	}
	return transport, nil
}

// A watchedConn fails once nothing has moved for a time.
type watchedConn struct {
	net.Conn
	patience time.Duration
}

func (w watchedConn) Read(b []byte) (int, error) {
	_ = w.SetDeadline(time.Now().Add(w.patience)) // if it fails, so does the read
	return w.Conn.Read(b)
}

func (w watchedConn) Write(b []byte) (int, error) {
	_ = w.SetDeadline(time.Now().Add(w.patience)) // if it fails, so does the write
	return w.Conn.Write(b)
}

// request is a call of the API. Its method is GET unless given.
type request struct {
	method, path string
	query        url.Values
	body         []byte
	// slow says that the broker may rightly be silent for longer than --timeout.
	slow bool
	// onEachNode says that it is a change which fails unless every node of a cluster has done its part.
	onEachNode bool
}

// open returns the answer to a request that has succeeded.
func (c *ctl) open(ctx context.Context, r request) (*http.Response, error) {
	if c.hasNoServer() {
		return nil, errors.New("the broker runs with no admin address; give it admin.listen")
	}
	to, err := parseEndpoint(c.address())
	if err != nil {
		return nil, err
	}
	patience := c.timeout
	if r.slow && !c.timeoutGiven() {
		patience = 0
	}
	transport, err := c.transport(to, patience)
	if err != nil {
		return nil, err
	}
	token, source, err := c.findToken()
	if err != nil {
		return nil, err
	}
	call, err := http.NewRequestWithContext(ctx, r.method, to.base+api.Prefix+r.path+"?"+r.query.Encode(), bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	call.Header.Set("Authorization", "Bearer "+strings.TrimSpace(token))
	if r.body != nil {
		call.Header.Set("Content-Type", "application/json")
	}
	response, err := transport.RoundTrip(call)
	if err != nil {
		return nil, c.explainFailure(err)
	}
	if response.StatusCode == http.StatusOK {
		if warning := response.Header.Get(api.WarningHeader); warning != "" && !c.warned {
			c.warned = true
			c.remark("warning: %s", warning)
		}
		return response, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, c.explainRefusal(response, source)
}

func (c *ctl) explainFailure(err error) error {
	if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "dial" {
		return fmt.Errorf("cannot reach the broker at %s: %w; is it running, and is that its admin address?", c.address(), failed.Err)
	}
	if _, ok := errors.AsType[x509.UnknownAuthorityError](err); ok {
		return fmt.Errorf("the certificate of %s is not trusted; name its authority with --ca FILE", c.address())
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return fmt.Errorf("the broker at %s was silent for %v (--timeout); it may still do what was asked", c.address(), c.timeout)
	}
	return fmt.Errorf("no whole answer from %s: %w", c.address(), err)
}

func (c *ctl) explainRefusal(response *http.Response, tokenSource string) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal)) // the status says enough
	var refusal api.Error
	switch {
	case bytes.Contains(body, []byte("HTTP request to an HTTPS server")):
		return wrongCall("%s speaks TLS: write it as tls://host:port", c.address())
	case json.Unmarshal(body, &refusal) != nil || refusal.Cause == "":
		return fmt.Errorf("%s answered %s, which is not an answer of Weir's admin API", c.address(), response.Status)
	case response.StatusCode == http.StatusUnauthorized:
		return fmt.Errorf("%s refused the token from %s: %s", c.address(), tokenSource, refusal.Cause)
	case response.StatusCode == http.StatusBadRequest:
		return wrongCall("%s", refusal.Cause)
	}
	return errors.New(refusal.Cause)
}

// verbatim is a value with the JSON that it came from, so that --json loses no
// field that this program does not know.
type verbatim[T any] struct {
	value T
	raw   []byte
}

func (v *verbatim[T]) UnmarshalJSON(raw []byte) error {
	v.raw = bytes.Clone(raw)
	return json.Unmarshal(raw, &v.value)
}

func (v verbatim[T]) MarshalJSON() ([]byte, error) { return v.raw, nil }

// compose is for an answer that is put together here.
func compose[T any](value T) verbatim[T] {
	raw, _ := json.Marshal(value) // plain fields, and JSON that has been parsed
	return verbatim[T]{value, raw}
}

func fetch[T any](c *ctl, r request) (answer verbatim[T], err error) {
	response, err := c.open(context.Background(), r)
	if err != nil {
		return answer, err
	}
	defer func() { _ = response.Body.Close() }()
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return answer, c.explainFailure(err)
	}
	return answer, nil
}
