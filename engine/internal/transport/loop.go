package transport

import (
	"context"
	"errors"
	"math"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// never is the time of an alarm that is not set.
const never = time.Duration(math.MaxInt64)

var errStopping = errors.New("the event loop is stopping")

// Loop is one gnet event loop. In each round it reads the sockets that are ready, and it
// runs its owner's turn when it has been woken.
//
// Wake writes a byte to a socket pair whose far end is enrolled like a client's. That event
// queues behind those of the sockets that are ready, so a turn comes after the loop has read
// them. Thin traffic takes a shorter way: see stay.go.
type Loop struct {
	gnet  gnet.EventLoop
	turn  atomic.Pointer[func()]
	woken atomic.Bool
	// alarm is when a turn is due and armed when the timer goes off, both on the loop's clock.
	timer        *time.Timer
	start        time.Time
	alarm, armed time.Duration
	// hurried says that Hurry has been called since the last turn. It is used only on the loop.
	hurried bool

	wakeMu sync.RWMutex
	wakeFD int // -1 once closed

	// These are for staying. bellFD is the far end of wakeFD, and tasks counts the
	// enrolments and functions that gnet has yet to get to.
	stays, staying bool
	poller         poller
	bellFD         int32
	enrolled       *enrolled
	moderator      moderator
	tasks          atomic.Int32
	turnedAt       time.Duration
	events         [busyRound]unix.EpollEvent

	windows  windows
	writable *writableWatch
	// parked has the sockets whose descriptors are ours to close.
	parked map[*Socket]struct{}

	// enrolling is held to read for each enrolment, since gnet never answers one
	// that its stop overtakes.
	enrolling sync.RWMutex
	stopping  atomic.Bool
	resuming  sync.WaitGroup
	// toResume has the parked sockets that wait to be enrolled again, and resumingNow counts
	// those that are being enrolled: resumingNow <= maxResuming.
	toResume    []*Socket
	resumingNow int

	// read is scratch space for reads beyond gnet's.
	read []byte
	// plain, framed and wrapped are scratch space for TLS and WebSocket.
	plain, framed, wrapped []byte
}

func newLoop(client *gnet.Client, sockets *enrolled, windows windows, stays bool) (*Loop, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	l := &Loop{
		wakeFD: pair[0], parked: make(map[*Socket]struct{}), enrolled: sockets, windows: windows,
		start: time.Now(), alarm: never, armed: never,
	}
	// The watch may wake the loop at once, so it is in place before onWake can run.
	l.writable, err = newWritableWatch(l.Wake)
	if err != nil {
		closeFD(pair[0])
		closeFD(pair[1])
		return nil, err
	}
	var bell gnet.Conn
	far, err := connOf(pair[1])
	if err == nil {
		bell, err = client.EnrollContext(far, l)
	}
	if err != nil {
		l.writable.close()
		closeFD(pair[0])
		return nil, err
	}
	poller, known := pollerOf(bell.EventLoop())
	l.gnet, l.bellFD, l.poller, l.stays = bell.EventLoop(), int32(bell.Fd()), poller, stays && known
	l.timer = time.AfterFunc(time.Hour, l.Wake)
	return l, nil
}

// connOf takes over a descriptor.
func connOf(fd int) (net.Conn, error) {
	file := os.NewFile(uintptr(fd), "socket")
	conn, err := net.FileConn(file)
	_ = file.Close() // conn has a copy
	return conn, err
}

// closeFD closes a socket or an epoll descriptor, which cannot lose data by it.
func closeFD(fd int) { _ = unix.Close(fd) }

func (l *Loop) clock() time.Duration { return time.Since(l.start) }

func (l *Loop) readBuffer() []byte {
	if l.read == nil {
		l.read = make([]byte, readBufferBytes)
	}
	return l.read
}

func (l *Loop) plainBuffer() []byte {
	if l.plain == nil {
		l.plain = make([]byte, readBufferBytes)
	}
	return l.plain
}

// Bind sets what the loop calls when it is woken, and wakes it.
func (l *Loop) Bind(turn func()) {
	l.turn.Store(&turn)
	l.Wake()
}

// Wake makes the loop take a turn soon. Any goroutine may call it.
func (l *Loop) Wake() {
	if l.woken.Load() || l.woken.Swap(true) {
		return
	}
	l.wakeMu.RLock()
	defer l.wakeMu.RUnlock()
	if l.wakeFD >= 0 {
		// At most one byte is ever unread, so this fails only once the loop is gone.
		_, _ = send(l.wakeFD, []byte{0})
	}
}

// WakeAfter wakes the loop after a delay, in place of any earlier such call. It is called on the loop.
func (l *Loop) WakeAfter(delay time.Duration) {
	l.alarm = l.clock() + delay
	if !l.staying {
		l.arm()
	}
}

// arm sets the timer, which costs a wake-up of another thread. A loop that stays keeps the time itself.
func (l *Loop) arm() {
	if l.alarm != l.armed && l.alarm != never {
		l.armed = l.alarm
		l.timer.Reset(l.alarm - l.clock())
	}
}

// Hurry makes the loop take a turn as soon as the socket that it is reading has been
// dealt with. It is called on the loop.
func (l *Loop) Hurry() { l.hurried = true }

// onWake runs on the loop when the byte from Wake arrives.
func (l *Loop) onWake() {
	l.staying = l.turn.Load() != nil && l.stays
	l.answerWake()
	if l.staying {
		l.stay()
		l.staying = false
		l.arm()
	}
}

func (l *Loop) answerWake() {
	if l.alarm != never && l.alarm <= l.clock() {
		l.alarm = never
	}
	l.writable.deliver() // while woken, so that the receivers wake it at no cost
	l.woken.Store(false)
	if l.writable.signalled.Load() {
		l.Wake()
	}
	l.takeTurn()
}

func (l *Loop) takeTurn() {
	l.hurried = false
	if turn := l.turn.Load(); turn != nil {
		(*turn)()
	}
}

// enrol hands conn to gnet, which closes it and polls a copy.
func (l *Loop) enrol(conn net.Conn, s *Socket) error {
	l.enrolling.RLock()
	defer l.enrolling.RUnlock()
	if l.stopping.Load() {
		return errors.Join(errStopping, conn.Close())
	}
	// gnet would recycle the bytes of an IPv6 zone, which package net shares.
	for _, address := range []net.Addr{conn.LocalAddr(), conn.RemoteAddr()} {
		if tcp, ok := address.(*net.TCPAddr); ok {
			tcp.Zone = ""
		} else if address == nil {
			return errors.Join(unix.ENOTCONN, conn.Close())
		}
	}
	l.tasks.Add(1)
	defer l.tasks.Add(-1)
	result, err := l.gnet.Enroll(gnet.NewContext(context.Background(), s), conn)
	if err != nil {
		return errors.Join(err, conn.Close())
	}
	return (<-result).Err
}

// execute runs f on the loop, unless the loop stops first.
func (l *Loop) execute(f func()) {
	l.enrolling.RLock()
	defer l.enrolling.RUnlock()
	if !l.stopping.Load() {
		l.tasks.Add(1)
		_ = l.gnet.Execute(context.Background(), gnet.RunnableFunc(func(context.Context) error { // fails only when stopping
			l.tasks.Add(-1)
			f()
			return nil
		}))
	}
}

func (l *Loop) refuseEnrolments() {
	l.enrolling.Lock()
	defer l.enrolling.Unlock()
	l.stopping.Store(true)
}

// release frees what is left once gnet has stopped.
func (l *Loop) release() {
	l.resuming.Wait()
	l.timer.Stop()
	l.writable.close()
	for s := range l.parked {
		closeFD(s.fd)
	}
	l.wakeMu.Lock()
	defer l.wakeMu.Unlock()
	closeFD(l.wakeFD)
	l.wakeFD = -1
}
