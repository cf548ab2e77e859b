package conn

// A filter of a few bytes costs microseconds, on the loop and again under the store's lock, and a packet is
// acted on as a whole. Two bounds keep either from being held for long:
//
//   - A SUBSCRIBE or UNSUBSCRIBE may have twice the filters that its session may, and no more.
//   - Once a shard has taken turnFilters, further such packets wait for its next turn and for the commit
//     of those. Their connections stall, and go on in the order in which they did.

import (
	"fmt"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/durable/log"
)

const (
	// A packet may always have leastFilters, and bytesPerFilter for each that it may have.
	leastFilters   = 20_000
	bytesPerFilter = 256
	turnFilters    = 2048
	// ordinaryList is the largest packet that does not wait if it is the first of a read.
	ordinaryList = 512
)

// bulk counts the filters that a shard has taken lately. The count begins again in the first turn after the
// ticket is synced, which is that of the first of them, so that steady traffic does not add up, or once it
// is spent that of the last.
type bulk struct {
	filters int
	ticket  log.Ticket
}

func (b *bulk) isSpent() bool { return b.filters >= turnFilters }

func (b *bulk) took(filters int, ticket log.Ticket) {
	b.filters += filters
	if b.ticket == 0 || b.isSpent() {
		b.ticket = max(b.ticket, ticket)
	}
}

func (b *bulk) renew(synced log.Ticket) {
	if b.ticket <= synced {
		*b = bulk{}
	}
}

// mostFilters returns how many one packet may have.
func (c *Conn) mostFilters() int {
	return max(leastFilters, 2*min(c.session.State.Caps().MaxSubscriptions, codec.MaxPacketSize))
}

func (c *Conn) tooManyFilters(t codec.Type) error {
	most := c.mostFilters()
	return protocolError(codec.QuotaExceeded, fmt.Sprintf(
		"one %v may have %d filters and %d bytes: send several, or raise session.max_subscriptions", t, most, int64(most)*bytesPerFilter))
}

// admitsList judges a SUBSCRIBE or UNSUBSCRIBE by its header. Unless it reports true, the connection has
// been closed or has stalled.
func (c *Conn) admitsList(header codec.Header, whole, first bool) bool {
	switch {
	case int64(header.Length) > int64(c.mostFilters())*bytesPerFilter:
		c.malformed(c.tooManyFilters(header.Type))
	case whole && c.set.bulk.isSpent() && (!first || header.Length > ordinaryList):
		c.stallOn(stall{bulk: true})
	default:
		return true
	}
	return false
}

// waitsForBulk reports whether the stall is for filters, and the shard takes no more of them yet.
func (st *stall) waitsForBulk() bool { return st.bulk && st.conn.set.bulk.isSpent() }
