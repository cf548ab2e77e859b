package memory

const (
	// A session that does not persist spills when its waiting messages cost over looseSpillCost, or
	// over tightSpillCost once its shard's queues hold tightFrom.
	looseSpillCost = 4 << 20
	tightSpillCost = 64 << 10
	tightFrom      = 16 << 20
	// headShare divides the references that a shard keeps for the heads of its queues among the
	// sessions that are online, within these lengths.
	headShare = 1 << 19
	leastHead = 64
	mostHead  = 1 << 14
	// drainShare is divided among the shards, and there among the sessions that drain a backlog.
	drainShare = 1 << 18
)

// Head returns how many stored messages each session keeps in memory, on a shard that has so many online.
func (b *Budget) Head(online int64) int32 {
	if b.Short.Load() {
		return leastHead
	}
	return int32(min(max(headShare/max(1, online), leastHead), mostHead))
}

// Drain returns the most messages that a session has in flight from a backlog, and in one page of it, on a
// shard where so many are draining one. Sessions that keep up take nothing from those.
func (b *Budget) Drain(draining int) int32 {
	return int32(max(drainShare/len(b.Shards)/max(1, draining), leastHead))
}

// SpillCost returns what a session that does not persist may hold before it spills, on a shard whose
// queues hold so much.
func (b *Budget) SpillCost(held int64) int64 {
	if b.Short.Load() || held > tightFrom {
		return min(tightSpillCost, b.Limit/16)
	}
	return min(looseSpillCost, b.Limit/16)
}
