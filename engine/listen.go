package engine

import (
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/weirmq/weir/engine/internal/transport"
)

// listeners are bound before the log is opened, so that a port in use changes
// nothing stored. Clients wait in the kernel's backlog until recovery has ended.
type listeners struct {
	mqtt []transport.Listener
	// admin has a nil Listener if there is no admin address.
	admin transport.Listener
}

func listen(cfg *Config) (*listeners, error) {
	l := new(listeners)
	for _, config := range cfg.allListeners() {
		listener, err := bind(config.Address, "--listen")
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

func bind(listen, flag string) (transport.Listener, error) {
	address, err := transport.ParseAddress(listen)
	if err != nil {
		return transport.Listener{}, err
	}
	listener, err := transport.Listen(address)
	if err == nil {
		return listener, nil
	}
	advice := "check the address given with " + flag
	switch {
	case address.Network == "unix":
		advice = "the path must be free, in a directory that can be written"
	case errors.Is(err, syscall.EADDRINUSE):
		advice = "stop the program that has it, or choose another port with " + flag
	case errors.Is(err, syscall.EACCES):
		advice = "choose a port above 1023 with " + flag + ", or grant CAP_NET_BIND_SERVICE"
	}
	var detail *net.OpError
	if errors.As(err, &detail) {
		err = detail.Err
	}
	return transport.Listener{}, fmt.Errorf("cannot listen on %q: %w; %s", listen, err, advice)
}

func (l *listeners) close() {
	for _, listener := range append(l.mqtt, l.admin) {
		if listener.Listener != nil {
			_ = listener.Close() // nothing has been accepted
		}
	}
}

func (l *listeners) names() []string {
	addresses := make([]string, len(l.mqtt))
	for i, listener := range l.mqtt {
		addresses[i] = listener.String()
	}
	return addresses
}
