package transport

// A cgroup is charged for its sockets' buffers, which the kernel sizes for the whole machine. It lets a publisher
// that is not being read leave 128 KiB there, or megabytes if it has been fast, and a subscriber that does not
// read 4 MiB. A few hundred of those would end a small container. So under a limit:
//
//   - A socket takes little that it cannot send yet. That does not bound what is in flight, and costs no speed.
//   - Its receive window is narrow and does not grow by itself. That would slow a distant client that sends in
//     bulk, so each loop has a few wide ones to lend to those.

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// These are parts of the memory: for one socket's unsent bytes, for one narrow window, and for all wide ones.
	unsentShare, narrowShare, wideShare = 8 << 10, 32 << 10, 32
	leastBuffer                         = 8 << 10
	// From these sizes on, the kernel's own will do.
	usualUnsent, usualWindow = 4 << 20, 64 << 10
	wideWindow               = 256 << 10
	// wideLease is how long a socket keeps a wide window that it does not use and another wants.
	wideLease = 10 * time.Second
)

// Buffers is the sizes of sockets' buffers. Its zero value leaves them to the kernel.
type Buffers struct {
	unsent, narrow int
	// wide counts the wide windows.
	wide int
}

// BuffersFor returns the sizes for a process that may use so many bytes.
func BuffersFor(memory int64) (b Buffers) {
	if unsent := max(memory/unsentShare, leastBuffer); unsent < usualUnsent {
		b.unsent = int(unsent)
	}
	if narrow := max(memory/narrowShare, leastBuffer); narrow < usualWindow {
		b.narrow, b.wide = int(narrow), int(memory/wideShare/wideWindow)
	}
	return b
}

// setOption has no result, since a socket that refuses one of these serves all the same.
func setOption(fd, level, option, value int) { _ = unix.SetsockoptInt(fd, level, option, value) }

// fit has a listener's sockets begin with the sizes. A window that has been announced cannot be taken back.
func (b Buffers) fit(listener net.Listener) error {
	tcp, ok := listener.(*net.TCPListener)
	if !ok || b.unsent == 0 {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Control(func(fd uintptr) {
		setOption(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, b.unsent)
		if b.narrow != 0 {
			setOption(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, b.narrow)
			// A size that is locked at the handshake rules out any window over 64 KiB, as it does before Linux 5.14.
			setOption(int(fd), unix.SOL_SOCKET, unix.SO_BUF_LOCK, 0)
		}
	})
}

// windows is the receive windows of one loop's sockets.
type windows struct {
	narrow, mostWide int
	// wide has when each holder of a wide one last used it. None will have to give it up before nextLook.
	wide     map[*Socket]time.Duration
	nextLook time.Duration
	// heldBack has the sockets that have been refused one.
	heldBack map[*Socket]struct{}
}

func (b Buffers) windowsOfOneIn(loops int) windows {
	return windows{narrow: b.narrow, mostWide: max(1, b.wide/loops), wide: make(map[*Socket]time.Duration), heldBack: make(map[*Socket]struct{})}
}

func setWindow(s *Socket, size int) {
	setOption(s.fd, unix.SOL_SOCKET, unix.SO_RCVBUF, size)
	setOption(s.fd, unix.IPPROTO_TCP, unix.TCP_WINDOW_CLAMP, size)
}

// opened keeps the kernel from widening a new socket's window.
func (w *windows) opened(s *Socket) {
	if w.narrow != 0 {
		setWindow(s, w.narrow)
	}
}

// readInBulk lends a socket a wide window, if there is one.
func (w *windows) readInBulk(s *Socket, now time.Duration) {
	if _, has := w.wide[s]; !has {
		if len(w.wide) == w.mostWide && now >= w.nextLook {
			w.takeBack(now)
		}
		if len(w.wide) == w.mostWide {
			w.heldBack[s] = struct{}{}
			return
		}
		setWindow(s, wideWindow)
	}
	w.wide[s] = now
}

func (w *windows) takeBack(now time.Duration) {
	w.nextLook = now + wideLease/10
	for s, used := range w.wide {
		if now-used >= wideLease && !s.paused { // the window of one that is paused may be full
			setWindow(s, w.narrow)
			delete(w.wide, s)
			w.nextLook = now
			return
		}
	}
}

func (w *windows) closed(s *Socket) {
	delete(w.wide, s)
	delete(w.heldBack, s)
}

// HeldBack reports whether the client has been refused a wide window since the last call, and whether
// much of its window waits to be read.
func (s *Socket) HeldBack() (refused, unread bool) {
	w := &s.loop.windows
	if w.narrow == 0 {
		return false, false
	}
	_, refused = w.heldBack[s]
	delete(w.heldBack, s)
	waiting, _ := unix.IoctlGetInt(s.fd, unix.SIOCINQ) // nothing, if the socket is closed
	return refused, waiting >= firstReadBytes
}
