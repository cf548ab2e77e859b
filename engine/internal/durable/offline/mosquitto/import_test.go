package mosquitto

import (
	"bytes"
	"encoding/binary"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/access/auth"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state"
)

// written is soon after Mosquitto wrote the sample.
var written = time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC).UnixMilli()

func sample(tb testing.TB) []byte {
	tb.Helper()
	content, err := os.ReadFile("testdata/mosquitto.db")
	if err != nil {
		tb.Fatal(err)
	}
	return content
}

// A replayer is a builder that needs no disk.
type replayer struct{ *state.State }

func (r replayer) Add(added record.Record) error { return r.Replay(added.Append(nil)) }

func (r replayer) Publish(m *message.Message, p record.Publish) error {
	p.Body = record.BodyOf(m, m.Expires)
	return r.Add(&p)
}

// convert also has what it would write replayed as at a start.
func convert(t *testing.T, content []byte, options Options) (*Report, error) {
	t.Helper()
	d, err := read(t.Context(), bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, err
	}
	p, err := makePlan(d, options)
	if err != nil {
		return nil, err
	}
	r := replayer{state.New(retained.New(retained.Caps{}, options.Now), false)}
	if err := p.write(r); err != nil {
		t.Fatalf("the log would not open: %v", err)
	}
	var queued int64
	for backlog := range r.Backlogs() {
		queued += backlog.Messages
	}
	if last := r.Counters().LastMessage; last != uint64(p.Bodies) || queued != int64(p.Queued) {
		t.Fatalf("the log has %d messages, %d queued, and the report %+v", last, queued, p.Report)
	}
	return &p.Report, nil
}

func TestWhatIsLeftOutIsCounted(t *testing.T) {
	nobodyWrites, err := acl.Parse("acl", []byte("topic read #"))
	if err != nil {
		t.Fatal(err)
	}
	type counts struct{ sessions, retained, queued, expired, withheld int }
	for name, c := range map[string]struct {
		Options
		want counts
	}{
		"nothing":           {Options{Now: written}, counts{3, 5, 8, 0, 0}},
		"unchecked sources": {Options{Now: written, Rules: &auth.Rules{ACL: nobodyWrites}}, counts{3, 5, 8, 0, 0}},
		"disowned values":   {Options{Now: written, Rules: &auth.Rules{ACL: nobodyWrites}, CheckRetainSource: true}, counts{3, 5, 8, 0, 5}},
		"years later":       {Options{Now: time.Date(2040, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli()}, counts{2, 4, 6, 2, 0}},
	} {
		r, err := convert(t, sample(t), c.Options)
		if err != nil {
			t.Fatal(err)
		}
		if got := (counts{r.Sessions, r.Retained, r.Queued, r.ExpiredMessages, r.Withheld}); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}

func TestMessagesQueuedAtQoS0AreKept(t *testing.T) {
	const qosAt = chunkHeaderSize + 12
	content := sample(t)
	for chunk := content[fileHeaderSize:]; len(chunk) > 0; chunk = chunk[chunkHeaderSize+binary.BigEndian.Uint32(chunk[4:]):] {
		if binary.BigEndian.Uint32(chunk) == chunkEntry {
			chunk[qosAt] = 0
		}
	}
	r, err := convert(t, content, Options{Now: written})
	if err != nil || r.Queued < 8 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestEveryCutWithinAChunkIsAnError(t *testing.T) {
	content, boundary := sample(t), fileHeaderSize
	for size := range content {
		_, err := convert(t, content[:size], Options{Now: written})
		if size == boundary {
			boundary += chunkHeaderSize + int(binary.BigEndian.Uint32(content[size+4:]))
			if size > fileHeaderSize { // the format has no end mark
				continue
			}
		}
		if err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("with %d bytes: %v", size, err)
		}
	}
}

func TestOtherFormatsAreNamed(t *testing.T) {
	for version, want := range map[byte]string{5: "it has format 5", 7: "the unknown format 7"} {
		content := sample(t)
		content[fileHeaderSize-1] = version
		if _, err := convert(t, content, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDatabase(f *testing.F) {
	content := sample(f)
	f.Add(content)
	for i := range content {
		flipped := bytes.Clone(content)
		flipped[i] ^= 1 << (i % 8)
		f.Add(flipped)
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		_, _ = convert(t, content, Options{Now: written}) // a refusal is fine, and convert checks the rest
	})
}
