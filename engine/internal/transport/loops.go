package transport

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/pool/goroutine"
)

const (
	// firstReadBytes is what gnet reads of a socket, before anybody can be asked.
	firstReadBytes = 4 << 10
	// readBufferBytes is the most that one socket gives in one round.
	readBufferBytes = 128 << 10
)

// Loops is a fixed set of event loops, with no listener of gnet's: that would
// end them all at the first failed accept.
type Loops struct {
	client *gnet.Client
	loops  []*Loop
}

// StartLoops starts n loops.
func StartLoops(n int, buffers Buffers, logger *slog.Logger) (*Loops, error) {
	client, err := gnet.NewClient(new(events),
		gnet.WithNumEventLoop(n), gnet.WithReadBufferCap(firstReadBytes), gnet.WithLogger(gnetLogger{logger}))
	if err == nil {
		err = client.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting the event loops: %w", err)
	}
	l, sockets := &Loops{client: client}, newEnrolled()
	for range n {
		// gnet puts each wake-up socket on its emptiest loop, so n of them reach all n loops.
		loop, err := newLoop(client, sockets, buffers.windowsOfOneIn(n), runtime.GOMAXPROCS(0) >= n+spareProcessors)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("starting the event loops: %w", err), l.Stop())
		}
		l.loops = append(l.loops, loop)
	}
	return l, nil
}

// Loop returns one of the loops.
func (l *Loops) Loop(i int) *Loop { return l.loops[i] }

// Stop ends the loops and closes their sockets, without telling the receivers.
// No handshake may be under way.
func (l *Loops) Stop() error {
	for _, loop := range l.loops {
		loop.refuseEnrolments()
	}
	err := l.client.Stop()
	for _, loop := range l.loops {
		loop.release()
	}
	stopIdleWorkers()
	return err
}

// stopIdleWorkers ends the idle goroutines of gnet's process-wide pool, which enrolments
// have used and which would linger for ten seconds. The pool makes new ones as needed.
// One that is still busy, for another broker perhaps, is given up on.
func stopIdleWorkers() {
	pool := goroutine.DefaultWorkerPool
	for tries := pool.Running() + 100; pool.Running() > 0 && tries > 0; tries-- {
		taken := make(chan struct{})
		if pool.Submit(func() { close(taken); runtime.Goexit() }) != nil {
			return
		}
		<-taken
		runtime.Gosched()
	}
}

// events passes gnet's callbacks to the Socket or the Loop that they concern.
type events struct{ gnet.BuiltinEventEngine }

func (*events) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	if s, ok := c.Context().(*Socket); ok && !s.enrolled(c) {
		return nil, gnet.Close
	}
	return nil, gnet.None
}

func (*events) OnTraffic(c gnet.Conn) gnet.Action {
	// Taking everything leaves gnet nothing to buffer. The bytes are a view of the
	// loop's read buffer.
	data, _ := c.Next(-1)
	switch owner := c.Context().(type) {
	case *Socket:
		owner.received(data)
	case *Loop:
		owner.onWake()
	}
	return gnet.None
}

func (*events) OnClose(c gnet.Conn, _ error) gnet.Action {
	if s, ok := c.Context().(*Socket); ok && s.conn == c && !s.loop.stopping.Load() {
		s.hungUp()
	}
	return gnet.None
}

// gnetLogger keeps gnet from writing to standard output. What it calls a warning
// is an event for a socket that was closed earlier in the same round.
type gnetLogger struct{ logger *slog.Logger }

func (gnetLogger) Debugf(string, ...any) {}
func (gnetLogger) Infof(string, ...any)  {}

func (g gnetLogger) Warnf(format string, args ...any) {
	g.logger.Debug("event loop", "detail", fmt.Sprintf(format, args...))
}

func (g gnetLogger) Errorf(format string, args ...any) {
	g.logger.Error("event loop", "detail", fmt.Sprintf(format, args...))
}

func (g gnetLogger) Fatalf(format string, args ...any) { g.Errorf(format, args...) }
