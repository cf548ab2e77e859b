//go:build linux

package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"
)

// errStalled means that the broker owed something and made no progress.
var errStalled = errors.New("the broker stalled")

// step is a phase's work between two waits. It reports whether the phase is over.
type step func(now time.Duration) (done bool, err error)

// until turns the loop until the step is done. A turn reads everything that is
// ready before the step runs, so that the step can write in the largest batches.
func (r *run) until(ctx context.Context, awaited string, patience time.Duration, next step) error {
	seen, seenAt := r.progress, r.now()
	for {
		now := r.now()
		if done, err := next(now); done || err != nil {
			return err
		}
		if r.progress != seen {
			seen, seenAt = r.progress, now
		} else if now-seenAt > patience {
			return fmt.Errorf("%w: %v passed without %s", errStalled, patience, awaited)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := r.stayAlive(now); err != nil {
			return err
		}
		if err := r.watchMemory(now); err != nil {
			return err
		}
		if err := r.turn(); err != nil {
			return err
		}
	}
}

func (r *run) turn() error {
	events, err := r.poller.wait()
	if err != nil {
		return err
	}
	var first error
	for _, event := range events {
		if event.Fd == alarmToken {
			continue
		}
		// An edge is reported only once, so one failure must not skip the other sockets.
		c := &r.connections[event.Fd]
		if err := r.serve(c, event.Events); err != nil {
			if err = r.drop(c, err); first == nil {
				first = err
			}
		}
	}
	return first
}

func (r *run) serve(c *connection, events uint32) error {
	if c.stage == deaf {
		return nil
	}
	// A short read has emptied the socket, unless its end lies behind the data.
	for again := events&(unix.EPOLLIN|hangUp) != 0; again; {
		data, more, err := r.read(c)
		if err != nil {
			return err
		}
		if data == nil {
			break
		}
		if c.stage != leaving {
			if err := r.consume(c, data); err != nil {
				return err
			}
		}
		again = more || events&hangUp != 0
	}
	if events&unix.EPOLLOUT != 0 && len(c.unsent) > 0 {
		return c.flush()
	}
	return nil
}

func (r *run) read(c *connection) (data []byte, more bool, err error) {
	if len(c.layers) > 0 {
		return r.readLayered(c)
	}
	return c.read(r.input)
}

// consume handles the whole packets in data, and answers them all in one write.
func (r *run) consume(c *connection, data []byte) error {
	if r.Workload.Paced() {
		r.schedule.readAt = r.now()
	}
	r.output = r.output[:0]
	for len(data) >= 2 {
		length, width := int(data[1]), 1
		if length >= 0x80 {
			if length, width = variableInteger(data[1:]); width == 0 {
				break
			}
			if width < 0 || length > r.payloads.size+overheadBytes {
				return fmt.Errorf("received a packet with an impossible length, starting % x", data[:min(5, len(data))])
			}
		}
		end := 1 + width + length
		if end > len(data) {
			break
		}
		var err error
		switch first, body := data[0], data[1+width:end]; {
		case first&0xF0 == publishByte && c.subscriber != nil:
			err = r.onPublish(c.subscriber, first, body)
		case (first == pubackByte || first == pubrecByte || first == pubcompByte) && c.publisher != nil:
			err = r.onAck(c.publisher, first, body)
		case first == pubrelByte && c.subscriber != nil:
			err = r.onPubrel(c.subscriber, body)
		default:
			err = r.onControl(c, data[:end])
		}
		if err != nil {
			return err
		}
		data = data[end:]
	}
	c.keep(data)
	if len(r.output) == 0 {
		return nil
	}
	return c.write(r.output)
}

// variableInteger decodes MQTT's Variable Byte Integer. The width is 0 if data
// ends too soon and negative if the integer is malformed.
func variableInteger(data []byte) (value, width int) {
	for i, b := range data {
		value |= int(b&0x7F) << (7 * i)
		if b < 0x80 {
			return value, i + 1
		}
		if i == 3 {
			return 0, -1
		}
	}
	return 0, 0
}
