package offline

import (
	"cmp"
	"errors"
	"io"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/dumpline"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/wal"
)

// Dump writes the checkpoint of the store in dir to w, and then each record of its log, on lines of
// their own. Damage gets a line in its place. Once all is written, it is an error if it is for Verify.
func Dump(dir string, w io.Writer, asJSON bool) error {
	d, err := openToRead(dir)
	if err != nil {
		return err
	}
	defer d.Close()
	src, err := openSource(d.Path)
	if err != nil {
		return err
	}
	defer src.close()
	p := printer{Printer: dumpline.NewPrinter(w, asJSON), dir: d.Path}
	from, err := p.checkpoint(src)
	if err == nil {
		err = readOlder(src.log, from, p.item, p.PrintDamage)
	}
	if err == nil {
		err = src.log.Replay(from, p.item, p.PrintDamage)
	}
	if err = cmp.Or(p.Flush(), err); err != nil || !p.Damaged {
		return err
	}
	s, err := takeSurvey(d.Path)
	if err != nil {
		return err
	}
	defer s.close()
	return s.verdict()
}

type printer struct {
	*dumpline.Printer
	dir     string
	decoder record.Decoder
	// cargo belongs to the record that is being printed.
	cargo []byte
}

func (p *printer) item(item *wal.Replayed) error {
	r, err := p.decoder.Decode(item.Head)
	switch {
	case errors.Is(err, record.ErrNewerFormat):
		return err
	case err != nil:
		p.PrintDamage(findings.BadRecord(p.dir, item.Place, err))
		return p.Failure
	}
	p.cargo, err = item.Cargo()
	p.PrintAt(item.Place.Segment, item.Place.Offset, func() { p.record(r) })
	if damage, ok := errors.AsType[*wal.DamageError](err); ok {
		p.PrintDamage(damage)
	}
	return p.Failure
}

func (p *printer) record(r record.Record) {
	switch r := r.(type) {
	case *record.Subscribe:
		p.Record(r)
		p.sources(r)
	case *record.Publish:
		p.Word("kind", "publish")
		p.publish(r)
	case *record.Progress:
		p.Word("kind", "progress")
		p.progress(r)
	case *record.Commit:
		p.Word("kind", "commit")
		p.Number("commit", r.ID)
		p.Number("time", uint64(r.Time))
		p.entry(&r.Entry)
	case *record.Join:
		p.Word("kind", "join")
		p.Text("node", r.Name)
		p.Number("after", r.After)
	case *record.Fence:
		p.Word("kind", "fence")
		p.Number("run", r.Run)
	case *record.Lock:
		p.Word("kind", map[bool]string{true: "lock", false: "unlock"}[r.Wanted])
	case *record.Move:
		p.Word("kind", [...]string{record.Ask: "ask", record.Yield: "yield", record.Seize: "seize", record.Adopt: "adopt"}[r.Step])
		p.Number("session", r.Session)
		p.Optional("epoch", r.Epoch)
	case record.Objects:
		p.objectRecord(r)
	case *record.Copy:
		p.Word("kind", "copy")
		p.body(&r.Body)
	default:
		p.Record(r)
	}
}

func (p *printer) entry(e *record.Entry) {
	if e.Cluster != 0 {
		p.Number("position", e.Position)
		p.Optional("node", e.Node)
		p.Optional("sequence", e.Sequence)
	}
}

func (p *printer) body(b *record.Body) {
	split := min(len(p.cargo), int(b.PropertiesSize))
	p.Message(b, p.cargo[:split], p.cargo[split:])
}

func (p *printer) subscription(s record.Subscribe) {
	p.Subscription(s.Subscription)
	p.sources(&s)
}

func (p *printer) sources(s *record.Subscribe) {
	if len(s.Sources) != 1 || !s.Sources[0].Equal(acl.Source{Filter: s.Filter}) {
		p.Flag("listed", len(s.Sources) == 0)
		dumpline.Objects(&p.Line, "sources", s.Sources, p.source)
	}
}

func (p *printer) source(s acl.Source) {
	p.Text("filter", s.Filter)
	dumpline.Objects(&p.Line, "denied", s.Denied, func(filter string) { p.Text("filter", filter) })
}

func (p *printer) publish(r *record.Publish) {
	if r.Body.Number != 0 {
		p.body(&r.Body)
	}
	p.Effects(r)
	if how := &r.Spread; how.InCluster {
		p.Optional("from", how.From)
		if how.Fleeting {
			p.Text("topic", string(r.Body.Topic))
		}
		if how.Group != "" {
			p.Text("group", how.Group)
		}
	}
	if m := r.Moved; m.Session != 0 {
		p.Object("moved", func() {
			p.Number("session", m.Session)
			p.Optional("id", uint64(m.ID))
			p.removal(m.Removal)
		})
	}
}

func (p *printer) tally(t message.Tally) {
	p.Optional("messages", uint64(t.Messages))
	p.Optional("bytes", uint64(t.Bytes))
}

func (p *printer) removal(r record.Removal) {
	p.Text("share", r.Share)
	p.Optional("after", r.After)
	p.Optional("through", r.Through)
	p.tally(r.Tally)
}

func (p *printer) drops(d drop.Total) {
	p.Word("reason", d.Reason.String())
	p.Number("count", d.Count)
	p.Number("time", uint64(d.At))
}

func (p *printer) progress(r *record.Progress) {
	p.Number("session", r.Session)
	dumpline.Objects(&p.Line, "removed", r.Removed, p.removal)
	p.IDs("released", r.Released)
	p.IDs("done", r.Done)
	p.Sending("added", r.Added, r.LastID, r.Replays)
	dumpline.Objects(&p.Line, "drops", r.Drops, p.drops)
}
