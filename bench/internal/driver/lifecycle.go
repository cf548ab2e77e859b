//go:build linux

package driver

import (
	"context"
	"errors"
	"fmt"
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

var errSessionLost = errors.New("the broker has lost the session")

// stage is how far a connection has come.
type stage uint8

const (
	connecting stage = iota
	subscribing
	established
	deaf // established, and not being read
	leaving
)

// lifeCycle counts connections through their stages.
type lifeCycle struct {
	open, accepted, established int

	keepAlive       time.Duration // the shortest that the broker asked for
	pingedAt        time.Duration
	unansweredPings int
}

// connect opens a group's connections and makes their subscriptions.
func (r *run) connect(ctx context.Context, group []connection, patience time.Duration) error {
	dialed, accepted, established := 0, r.accepted, r.established
	err := r.until(ctx, "a CONNACK or SUBACK", patience, func(time.Duration) (bool, error) {
		for ; dialed < len(group) && dialed-(r.accepted-accepted) < handshakes; dialed++ {
			if err := r.dial(&group[dialed]); err != nil {
				return false, err
			}
		}
		return r.established-established == len(group), nil
	})
	var errno unix.Errno
	switch {
	case errors.Is(err, unix.EMFILE):
		return fmt.Errorf("%w at connection %d of %d: raise ulimit -n", err, r.open+1, len(r.connections))
	case r.accepted == 0 && errors.As(err, &errno):
		return fmt.Errorf("%w at %s: %w", ErrUnreachable, r.Address, errno)
	case r.accepted == 0 && errors.Is(err, errStalled):
		return fmt.Errorf("%w at %s: no CONNACK within %v", ErrUnreachable, r.Address, r.Stall)
	}
	return err
}

// dial starts a connection and sends its CONNECT.
func (r *run) dial(c *connection) (err error) {
	target := r.target
	if node := c.token % (1 + len(r.Others)); node > 0 {
		target = r.Others[node-1].Address
	}
	if c.fd, err = r.poller.dial(target, c.token); err != nil {
		return err
	}
	r.open++
	c.stage, c.partial, c.unsent = connecting, nil, nil
	if err := r.stack(c); err != nil {
		return r.drop(c, err)
	}
	if err := c.write(r.appendConnect(r.output[:0], c)); err != nil {
		return r.drop(c, err)
	}
	return nil
}

func (r *run) onAccepted(c *connection, granted limits) error {
	r.accepted++
	r.progress++
	if granted.keepAlive > 0 {
		r.keepAlive = min(r.keepAlive, granted.keepAlive)
	}
	if granted.qos < r.publishQoS {
		return fmt.Errorf("the broker allows only QoS %d", granted.qos)
	}
	if c.resumes && !granted.sessionPresent {
		return errSessionLost
	}
	if c.publisher == nil {
		if c.resumes || len(c.filters) == 0 {
			r.onEstablished(c)
			return nil
		}
		c.stage = subscribing
		r.output = r.appendSubscribe(r.output, 1, c.filters...)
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
			c.pings++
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

// fate is what becomes of a session when its client leaves.
type fate bool

const (
	keepSession fate = true
	endSession  fate = false
)

// leave disconnects a group. It waits for the broker to close, because closing
// first with input unread would reset the connection and might lose the DISCONNECT.
func (r *run) leave(ctx context.Context, group []connection, session fate) error {
	goodbye, staying := appendDisconnect(nil, session), r.open
	for i := range group {
		c := &group[i]
		unread := c.stage == deaf
		c.stage, c.resumes = leaving, session == keepSession
		if c.fd == noSocket {
			continue
		}
		staying--
		if err := c.write(goodbye); err != nil || unread {
			_ = r.drop(c, err)
		}
	}
	err := r.until(ctx, "a close", min(farewell, r.Stall), func(time.Duration) (bool, error) {
		return r.open == staying, nil
	})
	for i := range group {
		if c := &group[i]; c.fd != noSocket {
			_ = r.drop(c, nil)
		}
	}
	if errors.Is(err, errStalled) {
		return nil // A broker need not close.
	}
	return err
}

// disconnect ends every connected session, also after a failure or an interrupt.
func (r *run) disconnect() { _ = r.leave(context.Background(), r.connections, endSession) }

// drop closes a connection, and returns its error unless it was leaving anyway or will try again.
func (r *run) drop(c *connection, cause error) error {
	c.close()
	r.open--
	r.unansweredPings -= c.pings
	c.pings = 0
	r.progress++
	if c.stage == leaving {
		return nil
	}
	if r.storm != nil && c.stage == connecting && !errors.Is(cause, errSessionLost) {
		r.storm.fail(c, cause, r.now())
		return nil
	}
	return fmt.Errorf("client %s: %w", c.clientID, cause)
}
