package transport

// gnet polls and reads sockets, but it buffers output without bound and cannot stop reading
// one. A broker needs both, to hold back a fast publisher and to notice a slow subscriber.
// So writes go straight to the descriptor, and a socket is in one of three states:
//
//   - Enrolled: gnet has the descriptor, and reads it.
//   - Parked: gnet has closed its descriptor, and the Socket keeps a copy, which can be
//     written. Pause parks a socket, and so does the end of its input.
//   - Closed: fd is -1.
//
// Resume enrols a parked socket again. An enrolment blocks and needs descriptors, so it runs
// off the loop, a few at a time, and readParked reads the socket if it fails.

import (
	"errors"
	"net"
	"syscall"
	"time"
	"unsafe"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

const (
	// resumeRetry is the pause before another try at enrolling a parked socket.
	resumeRetry = 10 * time.Millisecond
	// maxResuming bounds a loop's enrolments of parked sockets, each of which holds
	// two more descriptors while it lasts.
	maxResuming = 8
)

// Receiver is told what happens on a socket, on the socket's loop.
type Receiver interface {
	// Received takes bytes that are valid only during the call.
	Received(data []byte)
	// Room returns how many bytes the receiver can take. It may be given firstReadBytes
	// regardless, and the rest of a TLS record.
	Room() int
	// Writable follows a Write that took less than it was given.
	Writable()
	// HungUp says that nothing more will be received. The socket stays open for
	// writing until it is closed.
	HungUp()
	// Garbled says that the bytes were not valid TLS or WebSocket. Only HungUp follows.
	Garbled(err error)
}

// Link is a connection's byte stream, on the loop from which alone it is used.
// Socket describes the methods.
type Link interface {
	Write(first, second []byte) (int, error)
	Pause() bool
	Resume()
	ReadPending()
	CloseWrite()
	Close()
}

// Socket is a connection on a loop, from which alone its methods are called.
type Socket struct {
	loop     *Loop
	receiver Receiver
	open     func(*Socket) // called at the first enrolment
	conn     gnet.Conn     // nil while parked
	fd       int           // -1 once closed
	slot     slot

	readAt    uint32 // see moderate.go
	paused    bool
	enrolling bool
	ended     bool // HungUp has been called
	watched   bool
}

// attach moves a connection to the loop, and there calls open for its receiver,
// which is then given the bytes that the handshake read too many.
func (l *Loop) attach(conn net.Conn, counted slot, over *layers, early []byte, open func(Link) Receiver) error {
	return l.enrol(conn, &Socket{loop: l, slot: counted, open: func(s *Socket) {
		if over == nil {
			s.receiver = open(s)
			if len(early) > 0 {
				s.receiver.Received(early)
			}
			return
		}
		link := &layeredLink{Socket: s, layers: over}
		over.carrier.conn, over.carrier.meter, s.receiver = nil, nil, link
		link.above = open(link)
		if len(early) > 0 {
			link.above.Received(early)
		}
		link.Received(nil) // the layers may hold more, and no event would say so
	}})
}

// enrolled reports whether the socket wants the gnet connection made for it.
func (s *Socket) enrolled(c gnet.Conn) bool {
	if open := s.open; open != nil {
		s.fd, s.open = c.Fd(), nil
		s.join(c)
		s.loop.windows.opened(s)
		open(s)
		return true
	}
	s.enrolling = false
	if s.fd < 0 || s.paused {
		return false
	}
	parkedFD := s.fd
	s.moveTo(c.Fd())
	closeFD(parkedFD)
	delete(s.loop.parked, s)
	s.join(c)
	return true
}

// join and leave begin and end the time in which gnet has the descriptor.
func (s *Socket) join(c gnet.Conn) {
	trimGnet(c)
	s.conn = c
	s.loop.enrolled.at(s.fd).Store(s)
}

func (s *Socket) leave() {
	if s.conn != nil {
		s.conn = nil
		s.loop.enrolled.at(s.fd).Store(nil)
	}
}

// received takes the first read of a round.
func (s *Socket) received(data []byte) {
	if len(data) == firstReadBytes {
		if l := s.loop; l.windows.narrow != 0 {
			l.windows.readInBulk(s, l.clock())
		}
		data = s.readOn(data)
	}
	s.receiver.Received(data)
	if s.loop.hurried {
		s.loop.takeTurn()
	}
}

// moveTo goes on with another descriptor of the same socket.
func (s *Socket) moveTo(fd int) {
	watched := s.watched
	s.loop.writable.remove(s)
	s.fd = fd
	if watched && s.loop.writable.add(s) != nil {
		s.receiver.Writable() // its next Write fails
	}
}

// park takes a descriptor of our own, in place of the one that gnet closes.
func (s *Socket) park() error {
	fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.leave()
	s.loop.parked[s] = struct{}{}
	s.moveTo(fd)
	return nil
}

// hungUp is called just before gnet closes its descriptor.
func (s *Socket) hungUp() {
	s.ended = true
	s.leave()
	s.receiver.HungUp()
	if s.fd >= 0 && s.park() != nil {
		s.loop.writable.remove(s)
		s.fd = -1
		s.receiver.Writable()
	}
}

// Write sends what the socket takes at once of first and then second. If that is
// not all and there is no error, Writable follows, and the next Write must begin
// with the rest.
func (s *Socket) Write(first, second []byte) (n int, err error) {
	if s.fd < 0 {
		return 0, net.ErrClosed
	}
	if len(second) == 0 {
		n, err = send(s.fd, first)
	} else {
		n, err = unix.SendmsgBuffers(s.fd, [][]byte{first, second}, nil, nil, unix.MSG_NOSIGNAL)
	}
	if err != nil && !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
		return 0, err
	}
	n = max(n, 0)
	if n < len(first)+len(second) {
		return n, s.loop.writable.add(s)
	}
	return n, nil
}

// send writes without telling the scheduler, which would otherwise hand the
// processor to another thread during a long run of writes. It cannot block.
func send(fd int, b []byte) (int, error) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// Pause stops reading, and reports false if there is no descriptor to do it with.
func (s *Socket) Pause() bool {
	if conn := s.conn; conn != nil {
		if s.park() != nil {
			return false
		}
		_ = s.loop.gnet.Close(conn) // the socket lives on whatever this says
	}
	s.paused = true
	return true
}

// Resume undoes Pause.
func (s *Socket) Resume() {
	s.paused = false
	if s.conn != nil || s.enrolling || s.ended || s.fd < 0 {
		return
	}
	s.enrolling = true
	s.loop.toResume = append(s.loop.toResume, s)
	s.loop.resumeNext()
}

// resumeNext starts to enrol the parked sockets whose turn it is.
func (l *Loop) resumeNext() {
	for l.resumingNow < maxResuming && len(l.toResume) > 0 {
		s := l.toResume[0]
		l.toResume[0], l.toResume = nil, l.toResume[1:]
		if s.fd < 0 || s.paused {
			s.enrolling = false
			continue
		}
		l.resumingNow++
		fd, err := unix.FcntlInt(uintptr(s.fd), unix.F_DUPFD_CLOEXEC, 0)
		l.resuming.Go(func() {
			if err == nil {
				err = s.enrolAgain(fd)
			}
			if err != nil && !errors.Is(err, unix.ENOTCONN) {
				time.Sleep(resumeRetry)
			}
			l.execute(func() {
				l.resumingNow--
				if err != nil {
					s.readParked()
				}
				l.resumeNext()
			})
		})
	}
}

func (s *Socket) enrolAgain(fd int) error {
	conn, err := connOf(fd)
	if err != nil {
		return err
	}
	setKeepAlive(conn)
	return s.loop.enrol(conn, s)
}

// readOn returns a read that has filled gnet's buffer, and behind it as much more as the
// receiver has room for.
func (s *Socket) readOn(first []byte) []byte {
	room := min(s.receiver.Room(), readBufferBytes)
	if room <= len(first) {
		return first
	}
	buffer := s.loop.readBuffer()
	n, _ := unix.Read(s.fd, buffer[len(first):room]) // after an error, gnet's next read meets the end
	if n <= 0 {
		return first
	}
	return buffer[:copy(buffer, first)+n]
}

// readParked stands in for gnet when a socket could not be enrolled again:
// descriptors have run out, or the peer has reset it with bytes still unread.
func (s *Socket) readParked() {
	s.enrolling = false
	if s.fd < 0 || s.paused {
		return
	}
	buffer := make([]byte, min(max(s.receiver.Room(), firstReadBytes), readBufferBytes))
	switch n, err := unix.Read(s.fd, buffer); {
	case n > 0:
		s.receiver.Received(buffer[:n])
	case !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR):
		s.ended = true
		s.receiver.HungUp()
	}
	if !s.paused {
		s.Resume()
	}
}

// ReadPending gives the receiver, at once, what the kernel already holds for it, as far
// as it has room.
func (s *Socket) ReadPending() {
	left, _ := unix.IoctlGetInt(s.fd, unix.SIOCINQ) // nothing, if the socket is closed
	buffer := make([]byte, min(left, readBufferBytes))
	for left > 0 && s.fd >= 0 {
		n, _ := unix.Read(s.fd, buffer[:min(len(buffer), s.receiver.Room())]) // the next ordinary read meets the same end
		if n <= 0 {
			return
		}
		left -= n
		s.receiver.Received(buffer[:n])
	}
}

// CloseWrite sends the end of the stream. Unlike Close it cannot reset the
// connection, which would lose the last reply.
func (s *Socket) CloseWrite() {
	if s.fd >= 0 {
		_ = unix.Shutdown(s.fd, unix.SHUT_WR) // fails if the peer is gone, as the next read will
	}
}

// Close closes the socket. The receiver hears nothing more.
func (s *Socket) Close() {
	s.slot.release()
	s.loop.windows.closed(s)
	if s.fd < 0 {
		return
	}
	s.loop.writable.remove(s)
	if _, parked := s.loop.parked[s]; parked {
		closeFD(s.fd)
		delete(s.loop.parked, s)
	} else if conn := s.conn; conn != nil {
		s.leave()
		_ = s.loop.gnet.Close(conn) // nothing is left to do about a failure
	}
	s.fd = -1
}
