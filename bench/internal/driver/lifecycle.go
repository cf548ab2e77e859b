//go:build linux

package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// handshakes is how many connections wait for CONNACK at once: enough to
	// share a disk sync, yet within Mosquitto's listen backlog of 100, past
	// which a connection waits a second for its SYN to be sent again.
	handshakes = 96
	// farewell is how long a broker has to close connections after DISCONNECT.
	farewell = 2 * time.Second
)

// stage is how far a connection has come.
type stage uint8

const (
	connecting stage = iota
	subscribing
	established
	leaving
)

// lifeCycle counts connections through their stages.
type lifeCycle struct {
	open, accepted, established int

	keepAlive       time.Duration // the shortest that the broker asked for
	pingedAt        time.Duration
	unansweredPings int
}

// connect opens every connection and makes every subscription.
func (r *run) connect(ctx context.Context) error {
	target, err := net.ResolveTCPAddr("tcp", r.Address)
	if err != nil {
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, r.Address, err)
	}
	dialed := 0
	err = r.until(ctx, "a CONNACK or SUBACK", r.Stall, func(time.Duration) (bool, error) {
		for ; dialed < len(r.connections) && dialed-r.accepted < handshakes; dialed++ {
			c := &r.connections[dialed]
			var err error
			if c.fd, err = r.poller.dial(target.AddrPort(), dialed); err != nil {
				return false, err
			}
			r.open++
			if err := c.write(appendConnect(r.output[:0], c.clientID, r.Workload.Persistent)); err != nil {
				return false, r.drop(c, err)
			}
		}
		return r.established == len(r.connections), nil
	})
	var errno unix.Errno
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w at connection %d of %d: raise ulimit -n", err, dialed+1, len(r.connections))
	case r.accepted == 0 && errors.As(err, &errno):
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, r.Address, errno)
	case r.accepted == 0 && errors.Is(err, errStalled):
		return fmt.Errorf("%w at %s: no CONNACK within %v", ErrUnreachable, r.Address, r.Stall)
	}
	return err
}

func (r *run) onAccepted(c *connection, granted limits) error {
	r.accepted++
	r.progress++
	if granted.keepAlive > 0 {
		r.keepAlive = min(r.keepAlive, granted.keepAlive)
	}
	if granted.qos < r.Workload.QoS {
		return fmt.Errorf("the broker allows only QoS %d", granted.qos)
	}
	if c.publisher == nil {
		c.stage = subscribing
		r.output = appendSubscribe(r.output, c.subscriber.filter, r.Workload.QoS)
		return nil
	}
	if size := len(c.publisher.header) + r.payloads.size; granted.packetBytes > 0 && int64(size) > granted.packetBytes {
		return fmt.Errorf("a message takes %d bytes, over the broker's Maximum Packet Size of %d", size, granted.packetBytes)
	}
	c.publisher.quota = granted.receiveMaximum
	r.onEstablished(c)
	return nil
}

func (r *run) onEstablished(c *connection) {
	c.stage = established
	r.established++
	r.progress++
}

// stayAlive pings on every connection often enough to keep even a silent one open.
func (r *run) stayAlive(now time.Duration) error {
	if now-r.pingedAt < r.keepAlive/2 {
		return nil
	}
	r.pingedAt = now
	return r.ping()
}

func (r *run) ping() error {
	for i := range r.connections {
		if c := &r.connections[i]; c.stage == established && c.fd != noSocket {
			if err := c.write(appendPing(r.output[:0])); err != nil {
				return r.drop(c, err)
			}
			r.unansweredPings++
		}
	}
	return nil
}

// settle makes a round trip on every connection, which brings in any duplicate
// that follows the last message.
func (r *run) settle(ctx context.Context) error {
	if err := r.ping(); err != nil {
		return err
	}
	fewest := r.unansweredPings
	return r.until(ctx, "a PINGRESP", r.Stall, func(time.Duration) (bool, error) {
		if r.unansweredPings < fewest {
			fewest = r.unansweredPings
			r.progress++
		}
		return r.unansweredPings == 0, nil
	})
}

// disconnect ends every session, also after a failure or an interrupt. It waits
// for the broker to close, because closing first with input unread would reset
// the connection and might lose the DISCONNECT.
func (r *run) disconnect() {
	goodbye := appendDisconnect(nil)
	for i := range r.connections {
		c := &r.connections[i]
		c.stage = leaving
		if c.fd != noSocket {
			if err := c.write(goodbye); err != nil {
				_ = r.drop(c, err)
			}
		}
	}
	// A broker need not close, so running out of patience is no failure.
	_ = r.until(context.Background(), "a close", min(farewell, r.Stall), func(time.Duration) (bool, error) {
		return r.open == 0, nil
	})
	for i := range r.connections {
		r.connections[i].close()
	}
}

// drop closes a connection, and returns its error unless it was leaving anyway.
func (r *run) drop(c *connection, cause error) error {
	c.close()
	r.open--
	r.progress++
	if c.stage == leaving {
		return nil
	}
	return fmt.Errorf("client %s: %w", c.clientID, cause)
}
