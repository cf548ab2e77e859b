package conn

import (
	"math"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/shard"
)

// burst is how many milliseconds of unused rate a client may save up.
const burst = 1000

// rateDebt holds a connection to limits.publish_rate and limits.byte_rate.
type rateDebt struct {
	// publishes and bytes are how many milliseconds the connection was ahead of each
	// rate at the time at. Added to a time, a small packet's cost would be rounded off.
	publishes, bytes float64
	at               int64
}

// charge counts a packet that has been acted on, and stalls the connection while
// it is ahead of a rate. Nothing is dropped.
func (c *Conn) charge(t codec.Type, size int) {
	config, now := c.set.Config, c.set.Env.Now
	r := c.needRare()
	if r.rates == nil {
		r.rates = &rateDebt{publishes: -burst, bytes: -burst, at: now}
	}
	p := r.rates
	spend := func(ahead, amount, rate float64) float64 {
		if rate == 0 {
			return -burst
		}
		return max(ahead-float64(now-p.at), -burst) + 1000*amount/rate
	}
	publishes := 0.0
	if t == codec.PUBLISH {
		publishes = 1
	}
	*p = rateDebt{spend(p.publishes, publishes, config.PublishRate), spend(p.bytes, float64(size), config.ByteRate), now}
	if ahead := max(p.publishes, p.bytes); ahead > 0 && c.session != nil && c.stall == nil {
		c.stall = &stall{conn: c, until: now + int64(math.Ceil(ahead))}
		c.set.Counts.Throttles++
		c.schedule()
	}
}

// rateDeadline is when a connection that is ahead of a rate may go on.
func (c *Conn) rateDeadline() int64 {
	if c.stall == nil || c.stall.until == 0 {
		return shard.Never
	}
	return c.stall.until
}
