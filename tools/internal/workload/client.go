package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/history"
	"github.com/weirmq/weir/tools/internal/wire"
)

const (
	// anyNode is the home of a client that moves.
	anyNode = -1
	// A client that moves gives up on a silent node after shortWait. One that does not outwaits the node's fence.
	shortWait, longWait = 1500 * time.Millisecond, 20 * time.Second
	retryPause          = 100 * time.Millisecond
	// longestStay is that of a client that moves.
	longestStay = 5 * time.Second
)

// A client is what all kinds have in common.
type client struct {
	*Workload
	ctx     context.Context
	id      string
	version codec.Version
	home    int
	random  *rand.Rand
	stirred chan struct{}

	// conn is the last connection, to node. It may be open although the client has turned away from it.
	conn *wire.Conn
	node int
	// known says that the cluster has acknowledged the session.
	known bool
}

func (w *Workload) newClient(c *crew, id string, version codec.Version, home int) *client {
	made := &client{
		Workload: w, ctx: c.ctx, id: id, version: version, home: home,
		random: rand.New(rand.NewPCG(w.Seed, uint64(len(w.clients)))), stirred: make(chan struct{}, 1),
	}
	w.clients = append(w.clients, made)
	return made
}

func (c *client) upTo(longest time.Duration) time.Duration {
	return time.Duration(c.random.Int64N(int64(longest) + 1))
}

// rest waits up to a time, and reports whether the client is to go on.
func (c *client) rest(longest time.Duration) bool {
	select {
	case <-time.After(c.upTo(longest)):
	case <-c.stirred:
	case <-c.ctx.Done():
	}
	return c.ctx.Err() == nil
}

func (c *client) complain(kind history.Kind, format string, args ...any) {
	detail := fmt.Sprintf("%s, on node %d at %v: %s", c.id, c.node, c.Now(), fmt.Sprintf(format, args...))
	c.with(func(h *history.History) { h.Noticed = append(h.Noticed, history.Violation{Kind: kind, Detail: detail}) })
}

// connect makes one attempt. Half the time the last connection is left for the cluster to take over.
func (c *client) connect(connect *codec.Connect) bool {
	wait := longWait
	if c.node = c.home; c.home == anyNode {
		c.node, wait = c.random.IntN(len(c.Nodes)), shortWait
	}
	if last := c.conn; last != nil && c.random.IntN(2) == 0 {
		defer last.Close()
	} else {
		c.hangUp()
	}
	var err error
	if c.conn, err = wire.DialWithin(c.Nodes[c.node], connect, wait); err != nil {
		c.judge(err)
		time.Sleep(retryPause)
		return false
	}
	if c.known && !c.conn.Resumed {
		c.complain(history.LostSession, "CONNACK has no Session Present")
	}
	c.known = !connect.CleanStart
	return true
}

func (c *client) resume() bool { return c.connect(wire.Persistent(c.version, c.id)) }

func (c *client) hangUp() {
	if c.conn != nil {
		c.conn.Close()
	}
}

// judge complains of an error that no fault of a node excuses.
func (c *client) judge(err error) {
	refusal, refused := errors.AsType[*wire.Refusal](err)
	if refused && (refusal.Reason == codec.ServerUnavailable || refusal.Reason == codec.QuotaExceeded) {
		return
	}
	if errors.Is(err, wire.ErrProtocol) {
		c.complain(history.BadPacket, "%v", err)
	}
}

// read reports false if the connection is of no more use.
func (c *client) read() (wire.Packet, bool) {
	packet, err := c.conn.Read()
	c.judge(err)
	if err == nil && packet.Type == codec.DISCONNECT {
		switch packet.Reason {
		case codec.SessionTakenOver, codec.ServerShuttingDown, codec.UseAnotherServer:
		default:
			c.unexpected(packet)
		}
		return packet, false
	}
	return packet, err == nil
}

func (c *client) unexpected(packet wire.Packet) {
	c.complain(history.BadPacket, "%v for id %d with reason %v", packet.Type, packet.ID, packet.Reason)
}
