// Package remote makes the HTTP requests on which a login may depend: to an authentication
// service, and for an issuer's keys.
//
// A Client does not change, so any goroutine may use it. It follows no redirect, reads a
// bounded answer, and touches the network only in Get and Post. No error holds the URL or a
// header's value, since either may have a secret in it.
package remote

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weirmq/weir/engine/internal/access/certs"
)

const (
	maxHeaderBytes = 64 << 10
	idleTimeout    = 30 * time.Second
	// setupTimeout bounds a dial and a TLS handshake, which outlive the request that began them.
	setupTimeout = 10 * time.Second
)

// ParseURL returns an http or https URL, or what is wrong with it.
func ParseURL(text string) (*url.URL, error) {
	u, err := url.Parse(text)
	switch {
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return nil, errors.New("is not a URL like https://host/path")
	case u.User != nil:
		return nil, errors.New("must not have a user or password in it")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return nil, errors.New("has a port that is not from 1 to 65535")
	}
	return u, nil
}

// IsExposed reports whether requests to a URL would cross a network in the clear.
func IsExposed(u *url.URL) bool {
	address, _ := netip.ParseAddr(u.Hostname()) // a name gives the zero address
	return u.Scheme == "http" && !address.IsLoopback() && !strings.EqualFold(u.Hostname(), "localhost")
}

var (
	headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")
	ownHeaders = []string{"Accept-Encoding", "Connection", "Content-Length", "Content-Type", "Host", "Transfer-Encoding"}
)

// ParseHeaders checks the headers that the settings give for a Client.
func ParseHeaders(given map[string]string) (http.Header, error) {
	return ParseHeadersBeside(ownHeaders, given)
}

// ParseHeadersBeside checks the headers that the settings give for a request in which the broker sets own.
func ParseHeadersBeside(own []string, given map[string]string) (http.Header, error) {
	header := make(http.Header)
	for _, written := range slices.Sorted(maps.Keys(given)) {
		name, value := http.CanonicalHeaderKey(written), given[written]
		switch {
		case !headerName.MatchString(name):
			return nil, errors.New("has a name that is not a header's; it may hold a secret, and is not shown")
		case slices.Contains(own, name):
			return nil, fmt.Errorf("%s is the broker's to set", name)
		case header[name] != nil:
			return nil, fmt.Errorf("%s is given twice", name)
		case strings.ContainsFunc(value, func(r rune) bool { return unicode.IsControl(r) && r != '\t' }):
			return nil, fmt.Errorf("the value of %s has a line break or another control character", name)
		}
		header.Set(name, strings.TrimSpace(value))
	}
	return header, nil
}

// Options describe one endpoint.
type Options struct {
	// URL has passed ParseURL.
	URL string
	// CAFile, unless empty, replaces the system's CAs.
	CAFile string
	Header http.Header
	// MaxAnswer bounds the bytes of an answer's body, after any decompression.
	MaxAnswer      int
	MaxConnections int
}

// Client sends requests to one URL.
type Client struct {
	options Options
	// transport is used without an http.Client, which is what would follow redirects.
	transport *http.Transport
}

// NewClient reads the CA file, which is all that can fail.
func NewClient(o Options) (*Client, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if o.CAFile != "" {
		cas, err := certs.Load(o.CAFile)
		if err != nil {
			return nil, err
		}
		config.RootCAs = certs.Pool(cas)
	}
	// This is HTTP/1.1 alone, in which a request that times out takes its connection with it.
	// Over HTTP/2, all requests would go on sharing a connection that has silently died.
	return &Client{o, &http.Transport{
		Proxy: proxyForTLS, DialContext: (&net.Dialer{Timeout: setupTimeout}).DialContext,
		TLSClientConfig: config, TLSHandshakeTimeout: setupTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
		MaxConnsPerHost: o.MaxConnections, MaxIdleConnsPerHost: o.MaxConnections, IdleConnTimeout: idleTimeout,
	}}, nil
}

// proxyForTLS obeys HTTPS_PROXY. It never gives a proxy a request that the proxy could read.
func proxyForTLS(request *http.Request) (*url.URL, error) {
	if request.URL.Scheme != "https" {
		return nil, nil
	}
	return http.ProxyFromEnvironment(request)
}

// Get returns the body of an answer with the status 200. Any other is an error.
func (c *Client) Get(ctx context.Context) ([]byte, error) { return c.do(ctx, http.MethodGet, nil) }

// Post is Get for a question in JSON, which must be harmless to ask twice.
func (c *Client) Post(ctx context.Context, body []byte) ([]byte, error) {
	return c.do(ctx, http.MethodPost, body)
}

// Rest closes the connections that are idle. The Client still works.
func (c *Client) Rest() { c.transport.CloseIdleConnections() }

func (c *Client) do(ctx context.Context, method string, body []byte) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.options.URL, bytes.NewReader(body))
	if err != nil {
		return nil, errors.New("the URL cannot be used")
	}
	request.Header = http.Header{"Accept": {"application/json"}, "User-Agent": {"weir"}}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		// This is not sent. It lets net/http repeat a request on a kept connection that the server has just closed.
		request.Header["Idempotency-Key"] = nil
	}
	for name, values := range c.options.Header {
		request.Header[name] = values
	}
	answer, err := c.roundTrip(request)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return nil, errors.New("no answer came in time")
	}
	return answer, err
}

func (c *Client) roundTrip(request *http.Request) ([]byte, error) {
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(io.LimitReader(response.Body, int64(c.options.MaxAnswer)+1))
	switch status := response.StatusCode; {
	case status/100 == 3:
		return nil, fmt.Errorf("the status is %d, and redirects are not followed", status)
	case status != http.StatusOK:
		return nil, fmt.Errorf("the status is %d, not 200", status)
	case err != nil:
		return nil, fmt.Errorf("the answer broke off: %w", err)
	case len(answer) > c.options.MaxAnswer:
		return nil, fmt.Errorf("the answer has more than %d bytes", c.options.MaxAnswer)
	}
	return answer, nil
}
