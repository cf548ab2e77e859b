package transport

import (
	"log/slog"
	"math"
	"net"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// A container is a listener and a loop with the buffers for 256 MiB, but only one wide window.
type container struct {
	*testing.T
	listener Listener
	loop     *Loop
}

func newContainer(t *testing.T) container {
	buffers := BuffersFor(256 << 20)
	buffers.wide = 1
	bound, err := Bind([]string{"127.0.0.1:0"}, "", buffers)
	check(t, err)
	t.Cleanup(bound.Close)
	loops, err := StartLoops(1, buffers, slog.New(slog.DiscardHandler))
	check(t, err)
	t.Cleanup(func() { check(t, loops.Stop()) })
	return container{t, bound.MQTT[0], loops.Loop(0)}
}

type contained struct {
	container
	client net.Conn
	got    *recorder
}

func (c container) connect() contained {
	client, err := new(net.Dialer).DialContext(c.Context(), "tcp", c.listener.String())
	check(c, err)
	c.Cleanup(func() { _ = client.Close() })
	check(c, client.SetDeadline(time.Now().Add(patience)))
	server, err := c.listener.Accept()
	check(c, err)
	r := &recorder{writable: make(chan struct{}, 1<<10), hungUp: make(chan struct{})}
	check(c, c.loop.attach(server, slot{}, nil, nil, func(link Link) Receiver {
		r.link = link
		return r
	}))
	return contained{c, client, r}
}

// sendInBulk sends enough for the kernel to widen a window that it may.
func (c contained) sendInBulk() {
	const size = 4 << 20
	all := make(chan struct{})
	onLoop(c.T, c.loop, func() {
		c.got.bytes, c.got.received = nil, func() {
			if len(c.got.bytes) == size {
				close(all)
			}
		}
	})
	_, err := c.client.Write(make([]byte, size))
	check(c, err)
	await(c.T, all)
}

// wantHeld checks what the kernel takes in for the socket while that is paused.
func (c contained) wantHeld(least, most int) {
	c.Helper()
	onLoop(c.T, c.loop, func() { c.got.link.Pause() })
	go func() { _, _ = c.client.Write(make([]byte, 2<<20)) }() // it ends with the connection
	held := 0
	for deadline := time.Now().Add(patience); held < least && time.Now().Before(deadline); runtime.Gosched() {
		onLoop(c.T, c.loop, func() { held, _ = unix.IoctlGetInt(c.got.link.(*Socket).fd, unix.SIOCINQ) })
	}
	size, err := unix.GetsockoptInt(c.got.link.(*Socket).fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
	if check(c, err); held < least || max(held, size) > most {
		c.Errorf("the kernel holds %d bytes and may hold %d, want %d to %d", held, size, least, most)
	}
}

func (c contained) heldBack() (refusedAndUnread [2]bool) {
	onLoop(c.T, c.loop, func() { refusedAndUnread[0], refusedAndUnread[1] = c.got.link.(*Socket).HeldBack() })
	return refusedAndUnread
}

func TestOnlyAFewSocketsOfASmallContainerHaveWideWindows(t *testing.T) {
	c := newContainer(t)
	first, second := c.connect(), c.connect()
	first.sendInBulk()
	onLoop(t, c.loop, func() { c.loop.windows.wide[first.got.link.(*Socket)] += time.Hour })
	second.sendInBulk()
	if first.heldBack() != [2]bool{} || second.heldBack() != [2]bool{true, false} || second.heldBack() != [2]bool{} {
		t.Error("only the second has been held back, and that is to be told once")
	}
	first.wantHeld(32<<10, 2*wideWindow)
	second.wantHeld(firstReadBytes, 2*leastBuffer)
	if second.heldBack() != [2]bool{false, true} {
		t.Error("a client with a full window is not taken to be held back")
	}
}

func TestAWideWindowPassesOn(t *testing.T) {
	for name, giveUp := range map[string]func(contained){
		"closed": func(c contained) { c.got.link.Close() },
		"unused": func(c contained) { c.loop.windows.wide[c.got.link.(*Socket)] -= wideLease },
	} {
		t.Run(name, func(t *testing.T) {
			c := newContainer(t)
			first, second := c.connect(), c.connect()
			first.sendInBulk()
			onLoop(t, c.loop, func() { giveUp(first) })
			second.sendInBulk()
			second.wantHeld(32<<10, 2*wideWindow)
			if name == "unused" {
				first.wantHeld(0, 2*leastBuffer)
			}
		})
	}
}

func TestAClientThatDoesNotReadLeavesLittleInASmallContainer(t *testing.T) {
	c := newContainer(t).connect()
	onLoop(t, c.loop, func() {
		_, err := c.got.link.Write(make([]byte, 8<<20), nil)
		unsent, _ := unix.IoctlGetInt(c.got.link.(*Socket).fd, unix.SIOCOUTQNSD)
		if err != nil || unsent > 128<<10 {
			t.Errorf("the kernel holds %d bytes that it has not sent: %v", unsent, err)
		}
	})
}

func TestWithoutALimitTheKernelSizesTheBuffers(t *testing.T) {
	if b := BuffersFor(math.MaxInt64); b != (Buffers{}) {
		t.Errorf("got %+v", b)
	}
}
