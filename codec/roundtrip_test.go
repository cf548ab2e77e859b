package codec

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

// source draws valid packets of one version.
type source struct {
	*rapid.T
	v Version
}

func (s source) flag() bool          { return rapid.Bool().Draw(s.T, "flag") }
func (s source) upTo(n int) int      { return rapid.IntRange(0, n).Draw(s.T, "number") }
func (s source) id() uint16          { return uint16(1 + s.upTo(65_534)) }
func (s source) binary() []byte      { return rapid.SliceOfN(rapid.Byte(), 0, 200).Draw(s.T, "binary") }
func (s source) topic() []byte       { return s.runes("ab/$ é温😀", 1) }
func (s source) text() []byte        { return s.runes("ab/+#\x01\ufeffé😀", 0) }
func (s source) oneOf(b []byte) byte { return b[s.upTo(len(b)-1)] }

func (s source) runes(alphabet string, least int) []byte {
	return []byte(rapid.StringOfN(rapid.RuneFrom([]rune(alphabet)), least, 40, -1).Draw(s.T, "text"))
}

func (s source) reason(t Type) Reason {
	if s.v != V5 {
		return Success
	}
	return Reason(s.oneOf(reasonsByPacket[t]))
}

func (s source) properties(t Type) (p Properties) {
	if s.v != V5 {
		return nil
	}
	for _, b := range propertiesByPacket[t] {
		id := PropertyID(b)
		_, hasMethod := p.Bytes(AuthenticationMethod)
		required := t == AUTH && id == AuthenticationMethod
		if !required && (s.flag() || id == AuthenticationData && !hasMethod) {
			continue
		}
		switch propertyRules[id].kind {
		case kindFlag:
			p = p.AppendUint(id, uint32(s.upTo(1)))
		case kindUint16:
			p = p.AppendUint(id, uint32(s.id()))
		case kindUint32, kindVarint:
			p = p.AppendUint(id, uint32(1+s.upTo(maxVarint-1)))
		case kindText:
			p = p.AppendBytes(id, s.topic())
		case kindBinary:
			p = p.AppendBytes(id, s.binary())
		case kindPair:
			p = p.AppendUser(s.text(), s.text()).AppendUser(s.text(), s.text())
		}
	}
	return p
}

func (s source) connect() *Connect {
	p := &Connect{
		Version: s.v, Bridge: s.v != V5 && s.flag(), CleanStart: s.flag(), KeepAlive: s.id() - 1,
		Properties: s.properties(CONNECT), ClientID: s.text(), HasWill: s.flag(), HasUserName: s.flag(),
	}
	if p.HasWill {
		p.Will = Will{Topic: s.topic(), Payload: s.binary(), Properties: s.properties(0), QoS: byte(s.upTo(2)), Retain: s.flag()}
	}
	if p.HasUserName {
		p.UserName = s.text()
	}
	if p.HasPassword = (p.HasUserName || s.v == V5) && s.flag(); p.HasPassword {
		p.Password = s.binary()
	}
	return p
}

func (s source) connack() *Connack {
	p := &Connack{Reason: s.reason(CONNACK), Properties: s.properties(CONNACK)}
	if s.v != V5 {
		p.Reason = returnCodes[s.upTo(5)]
	}
	p.SessionPresent = s.v != V31 && p.Reason == Success && s.flag()
	return p
}

func (s source) publish() *Publish {
	p := &Publish{Topic: s.topic(), Payload: s.binary(), Properties: s.properties(PUBLISH), QoS: byte(s.upTo(2)), Retain: s.flag()}
	if p.QoS > 0 {
		p.ID, p.Dup = s.id(), s.flag()
	}
	if _, ok := p.Properties.Uint(TopicAlias); ok && s.flag() {
		p.Topic = nil
	}
	if got, want := p.Size(s.v), len(p.Append(nil, s.v)); got != want {
		s.Fatalf("Size = %d, but %d bytes are appended", got, want)
	}
	return p
}

func (s source) subscribe() *Subscribe {
	p := &Subscribe{ID: s.id(), Properties: s.properties(SUBSCRIBE)}
	subs := make([]Subscription, 1+s.upTo(4))
	for i := range subs {
		subs[i] = Subscription{Filter: s.text(), QoS: byte(s.upTo(2))}
		if s.v == V5 {
			subs[i].NoLocal, subs[i].RetainAsPublished, subs[i].RetainHandling = s.flag(), s.flag(), byte(s.upTo(2))
		}
		p.Subscriptions = p.Subscriptions.Append(subs[i])
	}
	s.equal(subs, slices.Collect(p.Subscriptions.All()))
	return p
}

func (s source) unsubscribe() *Unsubscribe {
	p := &Unsubscribe{ID: s.id(), Properties: s.properties(UNSUBSCRIBE)}
	filters := make([][]byte, 1+s.upTo(4))
	for i := range filters {
		filters[i] = s.text()
		p.Filters = p.Filters.Append(filters[i])
	}
	s.equal(filters, slices.Collect(p.Filters.All()))
	return p
}

func (s source) suback(t Type) *Suback {
	p := &Suback{Type: t, ID: s.id(), Properties: s.properties(t)}
	for range 1 + s.upTo(4) {
		if s.v == V5 {
			p.Reasons = append(p.Reasons, byte(s.reason(t)))
		} else if t == SUBACK {
			p.Reasons = append(p.Reasons, s.oneOf(wire("00 01 02 80")))
		}
	}
	return p
}

func (s source) packet(t Type) any {
	switch t {
	case CONNECT:
		return s.connect()
	case CONNACK:
		return s.connack()
	case PUBLISH:
		return s.publish()
	case PUBACK, PUBREC, PUBREL, PUBCOMP:
		return &Ack{Type: t, ID: s.id(), Reason: s.reason(t), Properties: s.properties(t)}
	case SUBSCRIBE:
		return s.subscribe()
	case UNSUBSCRIBE:
		return s.unsubscribe()
	case SUBACK, UNSUBACK:
		return s.suback(t)
	case DISCONNECT:
		return &Disconnect{Reason: s.reason(t), Properties: s.properties(t)}
	case AUTH:
		return &Auth{Reason: s.reason(t), Properties: s.properties(t)}
	}
	return t
}

func (s source) equal(want, got any) {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("-want +got:\n%s", diff)
	}
}

func TestRoundTrip(t *testing.T) {
	var d decoder // shared, so that a field left over from another packet shows
	for _, v := range versions {
		for typ := CONNECT; typ < AUTH || typ == AUTH && v == V5; typ++ {
			t.Run(v.String()+"/"+typ.String(), rapid.MakeCheck(func(t *rapid.T) {
				s := source{t, v}
				want := s.packet(typ)
				b := encode(nil, want, v)
				if h, _ := DecodeHeader(b, v); h.Size+h.Length != len(b) {
					t.Fatalf("header %+v for %d bytes", h, len(b))
				}
				got, err := d.decode(b, v)
				if err != nil {
					t.Fatalf("% x: %v", b, err)
				}
				s.equal(want, got)
			}))
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, e := range slices.Concat(canonical, tolerated) {
		f.Add(wire(e.wire), byte(e.version))
	}
	for _, c := range rejections {
		f.Add(c.packet, byte(c.version))
	}
	f.Fuzz(func(t *testing.T, b []byte, level byte) {
		for range Properties(b).All() {
			continue // only a panic or a hang would be wrong
		}
		v := versions[level%3]
		var first, second decoder
		want, err := first.decode(b, v)
		if err != nil {
			var breach *Error
			if !errors.Is(err, ErrIncomplete) && (!errors.As(err, &breach) || !breach.Reason.Failed()) {
				t.Fatalf("error %v has no failing reason", err)
			}
			return
		}
		got, err := second.decode(encode(nil, want, v), v)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("after encoding again: error %v, -first +second:\n%s", err, diff)
		}
	})
}
