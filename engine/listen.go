package engine

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/weirmq/weir/engine/internal/transport"
)

// listeners are bound before the log is opened, so that a port in use changes
// nothing stored. Clients wait in the kernel's backlog until recovery has ended.
type listeners struct {
	mqtt  []net.Listener
	admin net.Listener
}

func listen(cfg *Config) (*listeners, error) {
	l := new(listeners)
	for _, address := range cfg.Listen {
		listener, err := bind(address, "--listen")
		if err != nil {
			l.close()
			return nil, err
		}
		l.mqtt = append(l.mqtt, listener)
	}
	if cfg.Admin.Listen != "" {
		var err error
		if l.admin, err = bind(cfg.Admin.Listen, "--admin"); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

func bind(listen, flag string) (net.Listener, error) {
	address, err := hostPort(listen)
	if err != nil {
		return nil, err
	}
	listener, err := transport.Listen(address)
	if err == nil {
		return listener, nil
	}
	advice := "check the address given with " + flag
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		advice = "stop the program that has it, or choose another port with " + flag
	case errors.Is(err, syscall.EACCES):
		advice = "choose a port above 1023 with " + flag + ", or grant CAP_NET_BIND_SERVICE"
	}
	var detail *net.OpError
	if errors.As(err, &detail) {
		err = detail.Err
	}
	return nil, fmt.Errorf("cannot listen on %q: %w; %s", listen, err, advice)
}

func (l *listeners) close() {
	for _, listener := range append(l.mqtt, l.admin) {
		if listener != nil {
			_ = listener.Close() // nothing has been accepted
		}
	}
}

func (l *listeners) String() string {
	addresses := make([]string, len(l.mqtt))
	for i, listener := range l.mqtt {
		addresses[i] = addressOf(listener)
	}
	return strings.Join(addresses, ",")
}

func addressOf(listener net.Listener) string {
	if listener == nil {
		return ""
	}
	return listener.Addr().String()
}
