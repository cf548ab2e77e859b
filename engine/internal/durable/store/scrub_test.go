package store

import (
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

const (
	damagedMessage    = "a stored message is damaged"
	damagedCheckpoint = "the checkpoint is damaged"
)

// scrubOnce takes a pass at once, as if nobody had used the store.
func (r *rig) scrubOnce() {
	r.t.Helper()
	r.scrub.isInTheWay()
	r.must(r.scrub.pass())
	r.scrub.cache.moveOn(nil)
}

func (r *rig) retain(topic string) uint64 {
	m := r.send(message.New([]byte(topic), nil, payload(0, 100)), record.Publish{Retains: true})
	r.flush()
	return m.Number
}

func TestTheScrubFindsEachDamagedBodyOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	away := r.subscriber("#")
	r.publish(600, 1000, "old")
	r.save()
	r.publish(100, 1000, "new\u009b\u202e")
	for _, number := range []uint64{1, 300, 600, 601, 700} {
		r.damageBody(number)
	}
	for range 2 {
		r.scrubOnce()
		r.save()
	}
	if r.Damaged() != 5 || r.lines(damagedMessage) != 5 || r.lines("topic=old ") != 3 || r.lines("new\ufffd\ufffd") != 2 {
		t.Errorf("%d are damaged, and the log has\n%s", r.Damaged(), &r.logged)
	}
	r.kill()
	r.open()
	r.compact()
	r.scrubOnce()
	r.wantIntact(away, 695)
	if _, bytes, _ := r.Scrubbed(); r.Damaged() != 0 || bytes < 695_000 || bytes > 800_000 {
		t.Errorf("the next run reads %d bytes, and finds %d damaged", bytes, r.Damaged())
	}
}

func TestMuchDamageTakesFewLines(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.subscriber("#")
	for number := range r.publish(50, 100, strings.Repeat("t", 1000)) {
		r.damageBody(number + 1)
	}
	r.scrubOnce()
	r.save()
	if r.lines(damagedMessage) != loggedDamage || r.lines("messages=30") != 1 || r.lines(strings.Repeat("t", loggedTopic+1)) != 0 {
		t.Errorf("the log has\n%s", &r.logged)
	}
}

func TestADamagedValueLeavesTheValuesEvenAfterAKill(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.damageBody(r.retain("bad"))
	good := r.retain("good")
	for _, checkpoints := range []int{1, 2} {
		r.scrubOnce()
		for range checkpoints {
			r.save()
		}
		if r.Values().Has([]byte("bad")) {
			t.Fatal("the value is still there")
		}
		r.kill()
		r.open()
	}
	if n, _, _ := r.Values().Totals(); n != 1 || r.Values().Number("good") != good {
		t.Errorf("there are %d values", n)
	}
}

func TestADamagedBlockOfTheCatalogCostsOnlyItsMessages(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.retain("lost")
	away, messages := r.sparse()
	r.retain("kept")
	r.save()
	r.damageValue(checkpoint.Catalog)
	r.scrubOnce()
	r.scrubOnce()
	if r.lines(damagedCheckpoint) != 1 || r.Damaged() != 1 || r.Values().Has([]byte("lost")) || !r.Values().Has([]byte("kept")) {
		t.Errorf("the log has\n%s", &r.logged)
	}
	r.compact()
	r.close()
	r.open()
	r.flush()
	r.wantIntact(away, messages-7) // of the first 64
}

func TestADamagedBlockOfPostingsCostsOnlyItsMessages(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]int{"sealed": 200, "open": 20} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			away, other := r.subscriber("t"), r.subscriber("u")
			r.publish(2*lost, 100, "t", "u")
			r.save()
			r.damageValue(checkpoint.Postings)
			r.scrubOnce()
			r.publish(200, 100, "t", "u")
			r.compact()
			r.wantIntact(away, 100)
			r.wantIntact(other, lost+100)
			if r.lines(damagedCheckpoint) != 1 {
				t.Errorf("the log has\n%s", &r.logged)
			}
			r.add(&record.End{Session: away}, &record.End{Session: other})
			r.compact()
			if live := r.keeper.catalog.Live(); live != 0 {
				t.Errorf("%d bytes are still live", live)
			}
		})
	}
}

func TestTheScrubGivesWayToReadsAndHeavyCommits(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	away := r.subscriber("t")
	close(r.keeper.stop) // which ends a step that has to wait
	reads := func() (did bool) {
		_ = r.scrub.step(func() (bytes, charge int64, err error) { did = true; return 0, 0, nil })
		return did
	}
	r.publish(10, 100, "t")
	if !reads() {
		t.Error("it gives way to a few commits")
	}
	r.wantIntact(away, 10)
	if reads() {
		t.Error("it reads beside a session")
	}
	r.publish(5, 1<<20, "u")
	r.scrub.lookedAt = time.Now()
	if reads() {
		t.Error("it reads beside heavy commits")
	}
	if !reads() {
		t.Error("it does not go on afterwards")
	}
}

func TestTheScrubLeavesThePageCacheAsItWas(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.subscriber("t")
	r.publish(100, 10_000, "t")
	r.save()
	cached := func(segment wal.Segment, evict bool) (share float64) {
		r.scrub.cache.with(segment.ID, func(file *os.File) {
			if evict {
				r.must(unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED))
			}
			share = cachedShare(file)
		})
		return share
	}
	cold, warm := r.disk.Segments()[0], r.disk.Segments()[1]
	if cached(cold, true) > 0 {
		t.Skip("this file system keeps its files in memory")
	}
	r.scrubOnce()
	if cached(cold, false) > 0 || cached(warm, false) < 1 {
		t.Errorf("the cache has %v of the cold segment, and %v of the warm one", cached(cold, false), cached(warm, false))
	}
}
