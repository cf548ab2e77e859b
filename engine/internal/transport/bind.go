package transport

import (
	"errors"
	"fmt"
	"net"
	"syscall"
)

// Bound is all the addresses that a broker has bound. Clients wait in the kernel's
// backlog until a server accepts them.
type Bound struct {
	MQTT []Listener
	// Admin has a nil Listener if there is no admin address.
	Admin Listener
}

// Bind binds all the addresses, or else none. admin may be empty. An error says what the
// operator can do about it.
func Bind(mqtt []string, admin string, buffers Buffers) (*Bound, error) {
	b := new(Bound)
	for _, text := range mqtt {
		listener, err := bindWithAdvice(text, "--listen")
		if err == nil {
			b.MQTT = append(b.MQTT, listener)
			err = buffers.fit(listener.Listener)
		}
		if err != nil {
			b.Close()
			return nil, err
		}
	}
	if admin != "" {
		listener, err := bindWithAdvice(admin, "--admin")
		if err != nil {
			b.Close()
			return nil, err
		}
		b.Admin = listener
	}
	return b, nil
}

// bindWithAdvice binds an address that the command line gives with flag.
func bindWithAdvice(text, flag string) (Listener, error) {
	address, err := ParseAddress(text)
	if err != nil {
		return Listener{}, err
	}
	listener, err := Listen(address)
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
	if detail, ok := errors.AsType[*net.OpError](err); ok {
		err = detail.Err
	}
	return Listener{}, fmt.Errorf("cannot listen on %q: %w; %s", text, err, advice)
}

// Close releases the addresses after a start that has failed. Once a Server has the
// listeners, it closes them itself.
func (b *Bound) Close() {
	for _, listener := range append(b.MQTT, b.Admin) {
		if listener.Listener != nil {
			_ = listener.Close() // nothing has been accepted
		}
	}
}

// Names returns the MQTT addresses as they were bound, in the form that ParseAddress reads.
func (b *Bound) Names() []string {
	names := make([]string, len(b.MQTT))
	for i, listener := range b.MQTT {
		names[i] = listener.String()
	}
	return names
}
