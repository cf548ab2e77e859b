//go:build linux

package driver

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/weirmq/weir/bench/internal/workload"
)

// Endpoint is a broker's address, taken apart.
type Endpoint struct {
	Transport            workload.Transport
	name, hostPort, path string
}

// ParseAddress reads HOST:PORT, or a URL with the scheme tcp, tls, ws or wss.
func ParseAddress(address string) (Endpoint, error) {
	full := address
	if !strings.Contains(address, "://") {
		full = "tcp://" + address
	}
	wrong := fmt.Errorf("the broker's address must be a tls://, ws:// or wss:// URL with a port, or HOST:PORT, not %q", address)
	parts, err := url.Parse(full)
	if err != nil {
		return Endpoint{}, wrong
	}
	transport, known := map[string]workload.Transport{
		"tcp": workload.TCP, "tls": workload.TLS, "ws": workload.WebSocket, "wss": workload.SecureWebSocket,
	}[parts.Scheme]
	name, port, err := net.SplitHostPort(parts.Host)
	if number, portErr := strconv.ParseUint(port, 10, 16); !known || err != nil || portErr != nil || name == "" || number == 0 {
		return Endpoint{}, wrong
	}
	parts.Path = cmp.Or(parts.Path, "/mqtt")
	return Endpoint{Transport: transport, name: name, hostPort: parts.Host, path: parts.RequestURI()}, nil
}

// Encrypted reports whether the transport uses TLS.
func (e Endpoint) Encrypted() bool {
	return e.Transport == workload.TLS || e.Transport == workload.SecureWebSocket
}

// layer is a protocol between the socket and MQTT. None of its methods waits.
type layer interface {
	// open starts the handshake.
	open() error
	// write sends data, or holds it until the handshake is over.
	write(data []byte) error
	// unwrap takes all that came from below, and appends to dst what that carries.
	unwrap(dst, wire []byte) ([]byte, error)
	close()
}

// stack gives a new connection the layers of the transport, from the socket up.
func (r *run) stack(c *connection) error {
	if r.endpoint.Encrypted() {
		// Without a session cache, every handshake is a full one.
		config := &tls.Config{RootCAs: r.Authorities, ServerName: r.endpoint.name, DynamicRecordSizingDisabled: true}
		c.layers = append(c.layers, newTLSLayer(config, c.transmit))
	}
	if t := r.endpoint.Transport; t == workload.WebSocket || t == workload.SecureWebSocket {
		below := c.transmit
		if len(c.layers) > 0 {
			below = c.layers[0].write
		}
		c.layers = append(c.layers, &webSocket{endpoint: r.endpoint, below: below})
	}
	for _, l := range c.layers {
		if err := l.open(); err != nil {
			return err
		}
	}
	return nil
}

// readLayered is connection.read for a connection with layers. What it returns may be empty without being nil.
func (r *run) readLayered(c *connection) (data []byte, more bool, err error) {
	n, err := c.receive(r.input)
	if n == 0 {
		return nil, false, err
	}
	data = r.input[:n]
	for i, l := range c.layers {
		dst := &r.unwrapped[i]
		switch {
		case i < len(c.layers)-1:
			*dst = (*dst)[:0]
		case len(c.partial) > carryBytes:
			dst = &c.partial
		default:
			*dst = append((*dst)[:0], c.partial...)
		}
		if *dst, err = l.unwrap(*dst, data); err != nil {
			return nil, false, err
		}
		data = *dst
	}
	if data == nil {
		data = []byte{}
	}
	return data, n == len(r.input), nil
}
