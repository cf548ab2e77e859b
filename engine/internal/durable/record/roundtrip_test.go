package record

import (
	"bytes"
	"errors"
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/base/drop"
	"github.com/weirmq/weir/engine/internal/base/message"
)

// drawer draws the parts of records.
type drawer struct{ *rapid.T }

func (d drawer) flag() bool      { return rapid.Bool().Draw(d.T, "flag") }
func (d drawer) number() uint64  { return rapid.Uint64Min(1).Draw(d.T, "number") }
func (d drawer) long() uint32    { return rapid.Uint32().Draw(d.T, "long") }
func (d drawer) short() uint16   { return rapid.Uint16().Draw(d.T, "short") }
func (d drawer) time() int64     { return rapid.Int64().Draw(d.T, "time") }
func (d drawer) upToTwo() byte   { return rapid.ByteMax(2).Draw(d.T, "small") }
func (d drawer) bytes() []byte   { return rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(d.T, "bytes") }
func (d drawer) text() string    { return string(d.bytes()) }
func (d drawer) ids() IDs        { return IDs{d.short(), d.short()} }
func (d drawer) run() Run        { return Run{d.number(), d.long(), d.options(), d.via()} }
func (d drawer) flight() Flights { return Flights{d.run(), d.short(), Stage(d.upToTwo())} }
func (d drawer) replay() Replay {
	return Replay{d.number(), d.text(), d.options(), d.number(), d.text()}
}

func several[T any](d drawer, draw func() T) (items []T) {
	for range rapid.IntRange(0, 4).Draw(d.T, "count") {
		items = append(items, draw())
	}
	return items
}

func (d drawer) options() message.Options {
	return message.NewOptions(d.upToTwo(), d.flag(), d.long()>>4)
}

func (d drawer) via() *message.Via {
	if d.flag() {
		return nil
	}
	return &message.Via{Share: d.text(), MoreIDs: several(d, d.long)}
}

func (d drawer) subscription() Subscription { return Subscription{d.text(), d.options(), d.flag()} }

func (d drawer) source() acl.Source { return acl.Source{Filter: d.text(), Denied: several(d, d.text)} }

func (d drawer) rule() acl.Rule {
	return rapid.SampledFrom([]acl.Rule{{Access: "deny", Filter: "#"}, {Access: "readwrite", Filter: "a/%u/+"}}).Draw(d.T, "rule")
}

func (d drawer) removal() Removal {
	return Removal{d.text(), d.number(), d.number(), message.Tally{Messages: d.time(), Bytes: d.time()}}
}

func (d drawer) total() drop.Total {
	return drop.Total{Reason: drop.Reason(rapid.IntRange(1, len(drop.Counts{})-1).Draw(d.T, "reason")), Count: d.number(), At: d.time()}
}

func (d drawer) body() Body {
	return Body{d.number(), d.time(), d.number() - 1, d.bytes(), d.bytes(), d.long(), d.long(), d.upToTwo(), d.flag(), d.flag()}
}

func (d drawer) recipient() Recipient { return Recipient{d.number(), d.options(), d.via()} }

func listOf(recipients []Recipient) (list RecipientList) {
	for _, r := range recipients {
		list = AppendRecipient(list, r)
	}
	return list
}

func (d drawer) session() Session {
	s := Session{d.number(), d.text(), d.text(), d.text(), nil, d.long(), d.short(), d.flag(), d.flag(), d.time(), nil, d.flag(), d.flag()}
	if d.flag() {
		s.Rights = &Rights{several(d, d.text), several(d, d.rule)}
	}
	if d.flag() {
		s.Will = &Will{d.bytes(), d.bytes(), d.bytes(), d.long(), d.long(), d.flag(), d.upToTwo(), d.flag()}
	}
	return s
}

func (d drawer) publish() *Publish {
	p := &Publish{Retains: d.flag(), Streamed: d.flag(), List: listOf(several(d, d.recipient))}
	if d.flag() {
		p.Body = d.body()
	}
	if d.flag() {
		p.Set, p.Except = d.number(), d.number()-1
	}
	if d.flag() {
		p.Received = Release{d.number(), d.short()}
	}
	if d.flag() {
		p.WillOf = d.number()
	}
	if d.flag() {
		p.Moved = Moved{d.number(), d.short(), d.removal()}
	}
	return p
}

func (d drawer) object() Object {
	return Object{rapid.SampledFrom([]ObjectKind{UserObject, RoleObject, BanObject, TokenObject}).Draw(d.T, "kind"), d.text(), d.bytes()}
}

func (d drawer) spread() *Publish {
	p := d.publish()
	p.Body, p.Spread = d.body(), Spread{
		InCluster: true, Fleeting: d.flag(), Instant: d.flag(), Quiet: d.flag(), From: d.number() - 1, Group: d.text(),
		Strategy: Strategy(d.upToTwo()), Request: d.text(),
	}
	if p.Spread.Fleeting {
		p.Body.Number = 0
	}
	if p.Spread.Strategy == Sticky {
		p.Spread.Key = d.number()
	}
	if d.flag() {
		p.Spread.Mark = Objects{d.object()}
	}
	return p
}

func (d drawer) record(kind Kind) Record {
	switch kind {
	case KindMark:
		return &Mark{Format, d.number(), d.number()}
	case KindSession:
		s := d.session()
		return &s
	case KindEnd:
		return &End{d.number()}
	case KindSubscribe:
		r := &Subscribe{d.number(), d.subscription(), several(d, d.source)}
		if len(r.Sources) > 0 && d.flag() {
			r.Sources[0].Filter = r.Filter
		}
		return r
	case KindUnsubscribe:
		return &Unsubscribe{d.number(), d.text()}
	case KindRecipients:
		return &Recipients{d.number(), listOf(several(d, d.recipient))}
	case KindPublish:
		return d.publish()
	case KindRelease:
		return &Release{d.number(), d.short()}
	case KindProgress:
		return &Progress{d.number(), several(d, d.removal), several(d, d.ids), several(d, d.ids),
			several(d, d.flight), d.short(), several(d, d.replay), several(d, d.total)}
	case KindCommit:
		return &Commit{ID: d.number(), Time: d.time()}
	case KindObjects:
		return Objects(several(d, d.object))
	case KindEntry:
		return &Commit{d.number(), d.time(), Entry{d.number(), d.number(), d.number() - 1, d.number() - 1, d.number() - 1}}
	case KindSpread:
		return d.spread()
	case KindJoin:
		return &Join{d.text(), d.number() - 1, d.number() - 1}
	case KindFence:
		return &Fence{d.number()}
	case KindLock:
		return &Lock{rapid.Bool().Draw(d.T, "wanted")}
	case KindMove:
		return &Move{rapid.SampledFrom([]Step{Ask, Yield, Seize, Adopt}).Draw(d.T, "step"), d.number(), d.number() - 1}
	default:
		return &Copy{d.body()}
	}
}

func TestEveryKindSurvivesARoundTripAndNoTruncationDoes(t *testing.T) {
	var decoder Decoder // shared, since nothing of one record may show in the next
	rapid.Check(t, func(t *rapid.T) {
		for kind := KindMark; kind <= KindLock; kind++ {
			want := drawer{t}.record(kind)
			b := want.Append([]byte("before"))[len("before"):]
			for n := range b {
				if _, err := decoder.Decode(b[:n]); !errors.Is(err, errMalformed) {
					t.Fatalf("%d bytes of %x: %v", n, b, err)
				}
			}
			if _, err := decoder.Decode(append(b[:len(b):len(b)], 0)); !errors.Is(err, errMalformed) {
				t.Fatalf("a byte behind %x: %v", b, err)
			}
			got, err := decoder.Decode(b)
			if diff := difference(want, got); err != nil || diff != "" || Kind(b[0]) != kind {
				t.Fatalf("kind %d as %x: %v\n%s", kind, b, err, diff)
			}
		}
	})
}

func TestBodiesAreFoundWithoutDecodingTheRest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for kind := KindMark; kind <= KindLock; kind++ {
			r := drawer{t}.record(kind)
			b := r.Append(nil)
			var want Body
			switch r := r.(type) {
			case *Publish:
				if !r.Spread.Fleeting {
					want = r.Body
				}
			case *Copy:
				want = r.Body
			}
			got, ok := DecodeBody(b)
			if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); ok != (want.Number != 0) || diff != "" {
				t.Fatalf("%x has a body: %t\n%s", b, ok, diff)
			}
		}
	})
}

func TestTheOrderNumbersOnlyABodyThatIsStored(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{t}
		p, number := d.spread(), d.number()
		p.Body.Number = Unnumbered
		head := p.Append(nil)
		if WantsNumber(head) == p.Spread.Fleeting || WantsNumber(d.publish().Append(nil)) {
			t.Fatalf("%x wants a number: %t", head, WantsNumber(head))
		}
		if p.Body.Number = number; !p.Spread.Fleeting && !bytes.Equal(AppendNumbered(nil, head, number), p.Append(nil)) {
			t.Fatalf("%x has become %x", head, AppendNumbered(nil, head, number))
		}
	})
}

func TestListsYieldTheirRecipientsAndShareEqualVias(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		d := drawer{t}
		once := several(d, d.recipient)
		want := slices.Concat(once, once)
		got := slices.Collect(new(Decoder).All(listOf(want)))
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
		for i := range once {
			if got[i].Via != got[len(once)+i].Via {
				t.Fatal("equal vias are not the same one")
			}
		}
	})
}

func TestSessionsKeepNoViewOfTheirRecord(t *testing.T) {
	want := &Session{Number: 1, ClientID: "c", Will: &Will{Topic: []byte("t"), Properties: []byte{1, 1}, Payload: []byte("p")}}
	b := want.Append(nil)
	got, err := new(Decoder).Decode(b)
	copy(b, bytes.Repeat([]byte{0xff}, len(b)))
	if diff := difference(want, got); err != nil || diff != "" {
		t.Errorf("%v\n%s", err, diff)
	}
}

func TestRunsJoinOnlyWhereNothingIsLost(t *testing.T) {
	vias := []*message.Via{nil, {Share: "g"}}
	rapid.Check(t, func(t *rapid.T) {
		sometimes := func() uint16 { return rapid.Uint16Max(7).Draw(t, "chance") / 7 }
		var singles, joined, again []Flights
		next := Flights{Run: Run{Count: 1}, ID: math.MaxUint16 - 5}
		for range 20 {
			next.First, next.ID = next.First+1+uint64(sometimes()), max(1, next.ID+1+sometimes())
			next.Options, next.Via, next.Stage = message.Options(sometimes()), vias[sometimes()], Stage(sometimes())
			singles, joined = append(singles, next), AppendFlights(joined, next)
		}
		for _, f := range joined {
			for i := range f.Count {
				again = append(again, Flights{Run{f.First + uint64(i), 1, f.Options, f.Via}, f.ID + uint16(i), f.Stage})
			}
		}
		if !slices.Equal(singles, again) {
			t.Fatalf("%v became %v", singles, again)
		}
	})
	if long := (Run{First: 1, Count: math.MaxUint32 - 1}); !long.continuedBy(&Run{First: math.MaxUint32, Count: 1}) {
		t.Error("a run does not reach the largest count")
	}
	if full := (Run{First: 1, Count: math.MaxUint32}); full.continuedBy(&Run{First: 1 << 32, Count: 1}) {
		t.Error("a run passes the largest count")
	}
	ids := AppendIDs(AppendIDs(AppendIDs(nil, IDs{math.MaxUint16 - 1, 1}), IDs{math.MaxUint16, 1}), IDs{1, 1})
	if want := []IDs{{math.MaxUint16 - 1, 2}, {1, 1}}; !slices.Equal(ids, want) {
		t.Errorf("got %v, want %v", ids, want)
	}
}

func TestRemovalsJoinWithoutCoveringMore(t *testing.T) {
	type place struct {
		share  string
		number uint64
	}
	cover := func(list []Removal) (map[place]bool, map[string]message.Tally) {
		places, sums := make(map[place]bool), make(map[string]message.Tally)
		for _, r := range list {
			sums[r.Share] = sums[r.Share].Plus(r.Tally)
			for n := r.After + 1; n <= r.Through; n++ {
				places[place{r.Share, n}] = true
			}
		}
		return places, sums
	}
	rapid.Check(t, func(t *rapid.T) {
		var singles, joined []Removal
		for range 6 {
			after := rapid.Uint64Max(20).Draw(t, "after")
			next := Removal{rapid.SampledFrom([]string{"", "g"}).Draw(t, "share"), after, after + rapid.Uint64Range(1, 4).Draw(t, "length"), message.One(3)}
			singles, joined = append(singles, next), AppendRemoval(joined, next)
		}
		wantPlaces, wantSums := cover(singles)
		if places, sums := cover(joined); !maps.Equal(places, wantPlaces) || !maps.Equal(sums, wantSums) {
			t.Fatalf("%v became %v", singles, joined)
		}
	})
	if got := AppendRemoval([]Removal{{After: 1, Through: 2}}, Removal{After: 2, Through: 5}); !slices.Equal(got, []Removal{{After: 1, Through: 5}}) {
		t.Errorf("neighbours became %v", got)
	}
}

func TestABodyAndItsCargoGiveTheMessageBack(t *testing.T) {
	want := message.New([]byte("topic"), []byte{1, 1}, []byte("payload"))
	want.Number, want.QoS, want.Retain = 9, 2, true
	body := BodyOf(want, 0)
	if diff := cmp.Diff(want, body.Message(want.Content()), cmp.AllowUnexported(message.Message{})); diff != "" || body.Size() != want.Size() {
		t.Errorf("%d bytes of %d\n%s", body.Size(), want.Size(), diff)
	}
	for _, cargo := range []string{"", "x", string(want.Content()) + "x"} {
		if body.Message([]byte(cargo)) != nil {
			t.Errorf("%q is taken for the body's cargo", cargo)
		}
	}
}
