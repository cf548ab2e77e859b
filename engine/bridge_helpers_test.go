package engine_test

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
)

func (b *testBroker) bridgeState() api.Bridge {
	b.tb.Helper()
	return apiCall[struct{ Bridges []api.Bridge }](b, "GET /status").Bridges[0]
}

func (b *testBroker) awaitBridgeWarning(part string) {
	b.tb.Helper()
	if !eventually(func() bool { return strings.Contains(strings.Join(b.bridgeState().Warnings, "\n"), part) }) {
		b.tb.Fatalf("the bridge's warnings are %q, want %q", b.bridgeState().Warnings, part)
	}
}

// awaitHeld waits until the bridge has so many messages for its remote, all of them held.
func (b *testBroker) awaitHeld(messages int) {
	b.tb.Helper()
	if !eventually(func() bool { s := b.bridgeState(); return s.HeldMessages == messages && s.QueuedMessages == messages }) {
		b.tb.Fatalf("the bridge is %+v, want %d held messages and no other", b.bridgeState(), messages)
	}
}

// awaitValues waits until the retained values are these, as "topic:payload" in order.
func (b *testBroker) awaitValues(want string) {
	b.tb.Helper()
	var got []string
	if !eventually(func() bool {
		got = nil
		for _, value := range apiCall[struct{ Values []api.Retained }](b, "GET /retained").Values {
			got = append(got, value.Topic+":"+*value.Payload.Text)
		}
		slices.Sort(got)
		return strings.Join(got, " ") == want
	}) {
		b.tb.Fatalf("the retained values are %q, want %q", got, want)
	}
}

// A server accepts connections until the test ends, and can close those that it has.
type server struct {
	net.Listener
	mu    sync.Mutex
	conns []net.Conn
}

func (s *server) start(t *testing.T, secure *tls.Config, serve func(net.Conn)) {
	t.Helper()
	if s.Listener = listenAsRemote(t).TCPListener; secure != nil {
		s.Listener = tls.NewListener(s.Listener, secure)
	}
	t.Cleanup(s.cut)
	go func() {
		for conn, err := s.Accept(); err == nil; conn, err = s.Accept() {
			s.locked(func() { s.conns = append(s.conns, conn) })
			go func() {
				serve(conn)
				_ = conn.Close()
			}()
		}
	}()
}

func (s *server) address() string { return s.Addr().String() }

func (s *server) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *server) cut() {
	var conns []net.Conn
	s.locked(func() { conns, s.conns = s.conns, nil })
	for _, conn := range conns {
		_ = conn.Close()
	}
}

// A line carries connections to a broker, and can fail.
type line struct {
	server
	// to is empty while the line is down, and deaf has it swallow what the site sends.
	to        string
	deaf      bool
	swallowed []byte
}

func lineTo(t *testing.T, address string) *line {
	t.Helper()
	l := &line{to: address}
	l.start(t, nil, func(near net.Conn) {
		var to string
		l.locked(func() { to = l.to })
		if to == "" {
			return
		}
		far, err := net.Dial("tcp", to)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(near, far)
			_ = near.Close()
		}()
		_, _ = io.Copy(lineWriter{l, far}, near)
		_ = far.Close()
	})
	return l
}

type lineWriter struct {
	*line
	far net.Conn
}

func (w lineWriter) Write(p []byte) (int, error) {
	var deaf bool
	if w.locked(func() {
		if deaf = w.deaf; deaf {
			w.swallowed = append(w.swallowed, p...)
		}
	}); deaf {
		return len(p), nil
	}
	return w.far.Write(p)
}

// lead cuts the line, and has later connections go to an address, or with none fail.
func (l *line) lead(address string) {
	l.locked(func() { l.to, l.deaf = address, false })
	l.cut()
}

// An answer is what a playedRemote does with a message.
type answer struct {
	reason codec.Reason
	// disconnect has the reason sent in a DISCONNECT, which in MQTT 3 is only closing.
	disconnect bool
}

// A playedRemote is a broker that answers by itself, as a test's rules say. Like AWS IoT Core,
// it closes a connection that has more than 8 filters in a request. Its fields are under its lock.
type playedRemote struct {
	server
	t *testing.T
	// connack returns nil to hang up, and judge decides on each message.
	connack func(*codec.Connect) *codec.Connack
	judge   func(*codec.Publish) answer

	// taken has "topic:payload" for each message, and filters those of all SUBSCRIBEs.
	taken, filters []string
	clientIDs      []string
	unsubscribes   int
}

func resuming(*codec.Connect) *codec.Connack { return &codec.Connack{SessionPresent: true} }

func hangingUp(*codec.Connect) *codec.Connack { return nil }

func playRemote(t *testing.T, secure *tls.Config, judge func(*codec.Publish) answer) *playedRemote {
	t.Helper()
	r := &playedRemote{t: t, judge: judge, connack: resuming}
	r.start(t, secure, func(conn net.Conn) {
		in, version := codec.NewReader(conn, 4<<10), codec.Version(0)
		for open := true; open; {
			header, body, err := in.Next(version)
			if err != nil {
				return
			}
			var reply []byte
			r.locked(func() { reply, open = r.handle(header, bytes.Clone(body), &version) })
			_, _ = conn.Write(reply) // the next read finds a failure
		}
	})
	return r
}

func (r *playedRemote) handle(header codec.Header, body []byte, version *codec.Version) (reply []byte, open bool) {
	const mostFilters = 8
	switch v := *version; header.Type {
	case codec.CONNECT:
		var p codec.Connect
		err := p.Decode(body)
		*version, r.clientIDs = p.Version, append(r.clientIDs, string(p.ClientID))
		if connack := r.connack(&p); connack != nil && err == nil {
			return connack.Append(nil, p.Version), !connack.Reason.Failed()
		}
	case codec.PUBLISH:
		var p codec.Publish
		if p.Decode(header, body, v) == nil {
			return r.publish(&p, v)
		}
	case codec.PUBREL:
		return append([]byte{0x70, 2}, body[:2]...), true
	case codec.SUBSCRIBE:
		var p codec.Subscribe
		err, suback := p.Decode(header, body, v), codec.Suback{Type: codec.SUBACK}
		for s := range p.Subscriptions.All() {
			suback.ID, suback.Reasons, r.filters = p.ID, append(suback.Reasons, s.QoS), append(r.filters, string(s.Filter))
		}
		return suback.Append(nil, v), err == nil && len(suback.Reasons) <= mostFilters
	case codec.UNSUBSCRIBE:
		var p codec.Unsubscribe
		err := p.Decode(header, body, v)
		r.unsubscribes++
		unsuback := codec.Suback{Type: codec.UNSUBACK, ID: p.ID, Reasons: make([]byte, len(slices.Collect(p.Filters.All())))}
		return unsuback.Append(nil, v), err == nil && len(unsuback.Reasons) <= mostFilters
	case codec.PINGREQ:
		return codec.AppendPing(nil, codec.PINGRESP), true
	}
	return nil, false
}

func (r *playedRemote) publish(p *codec.Publish, v codec.Version) (reply []byte, open bool) {
	var a answer
	if r.judge != nil {
		a = r.judge(p)
	}
	switch {
	case a.disconnect && v == codec.V5:
		return (&codec.Disconnect{Reason: a.reason}).Append(nil, v), false
	case a.disconnect:
		return nil, false
	case !a.reason.Failed():
		r.taken = append(r.taken, string(p.Topic)+":"+string(p.Payload))
	}
	if p.QoS > 0 {
		reply = (&codec.Ack{Type: []codec.Type{1: codec.PUBACK, 2: codec.PUBREC}[p.QoS], ID: p.ID, Reason: a.reason}).Append(nil, v)
	}
	return reply, true
}

// relent has the remote take every message.
func (r *playedRemote) relent() { r.locked(func() { r.judge = nil }) }

// await waits until a condition holds under the remote's lock.
func (r *playedRemote) await(what string, holds func() bool) {
	r.t.Helper()
	if !eventually(func() (held bool) {
		r.locked(func() { held = holds() })
		return held
	}) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.t.Fatalf("the remote has taken %d messages, %.300q, and the filters %q; want %s", len(r.taken), strings.Join(r.taken, " "), r.filters, what)
	}
}

// awaitTaken waits until the remote has taken just these messages. It overlooks
// repeats, since a remote that hangs up may lose its acknowledgements.
func (r *playedRemote) awaitTaken(oneOf ...string) {
	r.t.Helper()
	r.await(strings.Join(oneOf, " or "), func() bool {
		var first []string
		for _, word := range r.taken {
			if !slices.Contains(first, word) {
				first = append(first, word)
			}
		}
		return slices.Contains(oneOf, strings.Join(first, " "))
	})
}

// refusing returns rules that give one answer to the messages whose "topic:payload" has a prefix.
func refusing(prefix string, a answer) func(*codec.Publish) answer {
	return func(p *codec.Publish) answer {
		if strings.HasPrefix(string(p.Topic)+":"+string(p.Payload), prefix) {
			return a
		}
		return answer{}
	}
}
