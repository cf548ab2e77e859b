package shard

import (
	"math"

	"github.com/weirmq/weir/codec"
)

// burst is how many milliseconds of unused rate a client may save up.
const burst = 1000

// pace holds a connection to limits.publish_rate and limits.byte_rate. Each field
// is the millisecond by which the rate allows all that has been sent so far.
type pace struct{ publishes, bytes float64 }

// charge counts a packet that has been acted on, and stalls the connection while
// it is ahead of a rate. Nothing is dropped.
func (c *Conn) charge(t codec.Type, size int) {
	config, now := c.shard.config, float64(c.shard.env.Now)
	if c.pace == nil {
		c.pace = new(pace)
	}
	spend := func(paid *float64, amount, rate float64) {
		if rate > 0 {
			*paid = max(*paid, now-burst) + 1000*amount/rate
		}
	}
	if t == codec.PUBLISH {
		spend(&c.pace.publishes, 1, config.PublishRate)
	}
	spend(&c.pace.bytes, float64(size), config.ByteRate)
	if until := max(c.pace.publishes, c.pace.bytes); until > now && c.client != nil && c.stall == nil {
		c.stall = &stall{conn: c, until: int64(math.Ceil(until))}
		c.shard.stats.Throttles++
		c.schedule()
	}
}

// paceDeadline is when a connection that is ahead of a rate may go on.
func (c *Conn) paceDeadline() int64 {
	if c.stall == nil || c.stall.until == 0 {
		return never
	}
	return c.stall.until
}
