package transport

import (
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"runtime"
	"testing"
	"time"

	"go.uber.org/goleak"
)

const patience = 30 * time.Second

func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(2 + spareProcessors) // so that up to two loops stay
	// gnet enrols on a global pool, whose goroutines outlive any loop.
	const pool = "github.com/panjf2000/ants/v2."
	goleak.VerifyTestMain(m, goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction(pool+"(*goWorker).run.func1"),
		goleak.IgnoreAnyFunction(pool+"(*poolCommon).purgeStaleWorkers"), goleak.IgnoreAnyFunction(pool+"(*poolCommon).ticktock"))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func await[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing has happened")
	}
	return value
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
	return data
}

func startLoops(t *testing.T, n int) *Loops {
	t.Helper()
	loops, err := StartLoops(n, Buffers{}, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, loops.Stop()) })
	return loops
}

// onLoop runs f on a loop, and waits for it.
func onLoop(t *testing.T, l *Loop, f func()) {
	t.Helper()
	done := make(chan struct{})
	l.execute(func() { f(); close(done) })
	await(t, done)
}

func tcpPair(t *testing.T) (client, server net.Conn) {
	t.Helper()
	listener, err := Listen(Address{Network: "tcp", Place: "127.0.0.1:0"})
	check(t, err)
	defer func() { _ = listener.Close() }()
	client, err = new(net.Dialer).DialContext(t.Context(), "tcp", listener.String())
	check(t, err)
	t.Cleanup(func() { _ = client.Close() })
	check(t, client.SetDeadline(time.Now().Add(patience)))
	server, err = listener.Accept()
	check(t, err)
	return client, server
}

// A recorder is a Receiver. Its link and bytes belong to the loop.
type recorder struct {
	link             Link
	bytes            []byte
	received         func()
	writable, hungUp chan struct{}
}

func (r *recorder) Received(data []byte) {
	if r.bytes = append(r.bytes, data...); r.received != nil {
		r.received()
	}
}

func (r *recorder) Writable()   { r.writable <- struct{}{} }
func (r *recorder) HungUp()     { close(r.hungUp) }
func (*recorder) Garbled(error) {}
func (*recorder) Room() int     { return readBufferBytes }

// attached returns the two ends of a connection, one of them on a loop.
func attached(t *testing.T, l *Loop, over *layers) (net.Conn, *recorder) {
	t.Helper()
	client, server := tcpPair(t)
	r := &recorder{writable: make(chan struct{}, 1<<10), hungUp: make(chan struct{})}
	check(t, l.attach(server, slot{}, over, nil, func(link Link) Receiver {
		r.link = link
		return r
	}))
	return client, r
}

// A cutReader gives its data in reads whose sizes go round cuts, each plus one.
type cutReader struct {
	data, cuts []byte
	reads      int
}

func (r *cutReader) Read(p []byte) (int, error) {
	if len(r.data) == 0 {
		return 0, io.EOF
	}
	if len(r.cuts) > 0 {
		p = p[:min(len(p), 1+int(r.cuts[r.reads%len(r.cuts)]))]
	}
	n := copy(p, r.data)
	r.data, r.reads = r.data[n:], r.reads+1
	return n, nil
}

// feed gives layers their input as a loop does, and returns what comes out.
func feed(l *layers, input *cutReader) (plain []byte, err error) {
	received, buffer := make([]byte, 4096), make([]byte, 97)
	for {
		n, err := l.Read(buffer)
		if plain = append(plain, buffer[:n]...); err == nil {
			continue
		}
		if !isNoInput(err) || len(input.data) == 0 {
			return plain, err
		}
		n, _ = input.Read(received)
		l.carrier.in = received[:n]
	}
}

func webSocketLayers() *layers {
	l := new(layers)
	l.frames = &webSocket{lower: &l.carrier}
	return l
}
