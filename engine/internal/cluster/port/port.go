// Package port is the one port on which the nodes of a cluster talk: HTTP over mutual TLS 1.3, with keys
// that come from their shared secret. No handler sees a request from anybody without the secret, or from
// a node with another version of the protocol.
//
// The server name in a handshake describes the node that dials, and not the one that answers. It is "v",
// the version, "-", the node's name with "-" for all but letters and digits, and ".node.weir". That carries
// the version also for etcd's requests, which take no header of ours, and shows in a capture who dials.
//
// A Port is safe for concurrent use.
package port

import (
	"crypto/tls"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"regexp"
	"strings"
	"time"
)

const (
	dialTimeout = 2 * time.Second
	// greetingTimeout bounds a handshake, and then the headers of a request.
	greetingTimeout = 10 * time.Second
	idleTimeout     = 30 * time.Second
	maxLabelBytes   = 63
)

var notInLabel = regexp.MustCompile(`[^a-zA-Z0-9]`)

// Config describes a Port.
type Config struct {
	// Listen is the address to bind, and Name the one by which peers dial it.
	Listen, Name string
	Secret       []byte
	// Version is that of the protocol between nodes.
	Version int
	Logger  *slog.Logger
}

// Port answers a node's peers, and dials them.
type Port struct {
	config      Config
	credentials *credentials
	listener    net.Listener
	server      *http.Server
	transport   *http.Transport
	served      chan struct{}
}

// Open binds the port. Serve must follow.
func Open(config Config) (*Port, error) {
	credentials, err := credentialsFor(config.Secret)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return nil, err
	}
	p := &Port{config: config, credentials: credentials, listener: listener, served: make(chan struct{})}
	p.transport = &http.Transport{
		DialContext:     (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig: credentials.config(p.ServerName()), TLSHandshakeTimeout: greetingTimeout,
		IdleConnTimeout: idleTimeout, MaxIdleConnsPerHost: 8, DisableCompression: true,
	}
	return p, nil
}

// Serve has a handler answer from now until Close.
func (p *Port) Serve(handler http.Handler) {
	own := fmt.Sprintf("v%d", p.config.Version)
	p.server = &http.Server{
		ReadHeaderTimeout: greetingTimeout, IdleTimeout: 2 * idleTimeout, ErrorLog: log.New(panicLog{p.config.Logger}, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if theirs, _, _ := strings.Cut(r.TLS.ServerName, "-"); theirs != own {
				http.Error(w, fmt.Sprintf("%s speaks version %d of the protocol between nodes, and the node that asks it version %s; run releases that speak the same",
					p.config.Name, p.config.Version, strings.TrimPrefix(theirs, "v")), http.StatusUpgradeRequired)
				return
			}
			handler.ServeHTTP(w, r)
		}),
	}
	go func() {
		defer close(p.served)
		_ = p.server.Serve(tls.NewListener(p.listener, p.credentials.config(""))) // it retries what passes, and ends at Close
	}()
}

// panicLog takes the HTTP server's lines. All but a panic are about one connection, which its dialler reports.
type panicLog struct{ logger *slog.Logger }

func (l panicLog) Write(line []byte) (int, error) {
	if text := string(line); strings.HasPrefix(text, "http: panic") {
		l.logger.Error("a peer's request failed", "cause", text)
	}
	return len(line), nil
}

// ServerName is the one that this node's connections must ask for.
func (p *Port) ServerName() string {
	label := fmt.Sprintf("v%d-%s", p.config.Version, notInLabel.ReplaceAllString(p.config.Name, "-"))
	return label[:min(len(label), maxLabelBytes)] + domain
}

// Files returns the credentials.
func (p *Port) Files() Files { return p.credentials.files }

// Transport carries requests to "https://" + a node's name.
func (p *Port) Transport() http.RoundTripper { return p.transport }

// Close ends all that the port serves.
func (p *Port) Close() {
	_ = p.server.Close() // the listener is gone either way
	<-p.served
	p.transport.CloseIdleConnections()
}
