package transport

import (
	"encoding/binary"
	"reflect"
	"syscall"
	"time"
	"unsafe"

	"github.com/panjf2000/gnet/v2"
	"golang.org/x/sys/unix"
)

// A busy round spreads its fixed costs over many messages. A lone message pays them all: the
// doorbell and its second round, and Go's scheduler, which wakes two other threads each time
// that gnet has waited. Together they cost more than the message's own read and write.
//
// So while traffic is steady and thin, a loop stays in the doorbell's callback and waits on gnet's
// epoll set itself, without telling the scheduler. It reads the few sockets that are ready and takes
// its turn on the spot. It goes back to gnet when:
//
//   - many sockets are ready, or one has ended. Their events are level-triggered, so gnet gets them too.
//   - gnet has a task. That event is an edge, and is made again.
//   - nothing has come for stayTime, so that an idle loop costs nothing.
//
// A loop that stays keeps its P, so loops do it only if the process has spare ones. A signal from
// the scheduler or the collector ends the wait at once.

const (
	stayTime = 10 * time.Millisecond
	// busyRound is how many events make a round gnet's.
	busyRound = 32
	// spareProcessors is how far GOMAXPROCS must exceed the number of loops for them to stay.
	spareProcessors = 2
)

// A poller is the descriptors of a gnet loop: its epoll set, and the eventfd that announces tasks.
type poller struct{ epoll, tasks int }

// pollerOf reads two fields that gnet does not export. It reports false for any poller but the default
// one, such as that of the build tag poll_opt, whose events do not name descriptors.
func pollerOf(loop gnet.EventLoop) (poller, bool) {
	field := reflect.ValueOf(loop).Elem().FieldByName("poller")
	if field.Kind() != reflect.Pointer {
		return poller{}, false
	}
	epoll, tasks := field.Elem().FieldByName("fd"), field.Elem().FieldByName("efd")
	if !epoll.CanInt() || !tasks.CanInt() {
		return poller{}, false
	}
	return poller{int(epoll.Int()), int(tasks.Int())}, true
}

// wait returns no events if a signal comes.
func (p poller) wait(events []unix.EpollEvent, timeout time.Duration) []unix.EpollEvent {
	milliseconds := (max(timeout, 0) + time.Millisecond - 1) / time.Millisecond
	n, _, errno := syscall.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), uintptr(milliseconds), 0, 0)
	if errno != 0 {
		return nil
	}
	return events[:n]
}

func (p poller) announceTasks() {
	_, _ = unix.Write(p.tasks, binary.NativeEndian.AppendUint64(nil, 1)) // its count cannot fill
}

// stay follows a turn that the doorbell has brought.
func (l *Loop) stay() {
	now, previous := l.clock(), l.turnedAt
	l.turnedAt = now
	if now-previous > stayTime { // the next is likely to be as far off
		return
	}
	// A task that is under way may be in the round that gnet has yet to finish.
	for now-l.turnedAt < stayTime && l.tasks.Load() == 0 && !l.stopping.Load() {
		events := l.poller.wait(l.events[:], min(stayTime, l.alarm-now))
		if !l.canServe(events) {
			return
		}
		if now = l.clock(); len(events) == 0 && now < l.alarm {
			continue
		}
		l.turnedAt = now
		l.woken.Store(true)
		served := true
		for _, event := range events {
			served = l.serve(event.Fd, now) && served
		}
		l.answerWake()
		if !served {
			return
		}
		if l.moderator.rests(now) && !l.woken.Load() {
			rest := unix.NsecToTimespec(int64(restTime))
			_, _, _ = syscall.RawSyscall(unix.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&rest)), 0, 0) // a signal only makes it shorter
		}
	}
}

func (l *Loop) canServe(events []unix.EpollEvent) (can bool) {
	can = len(events) < busyRound
	for _, event := range events {
		if int(event.Fd) == l.poller.tasks {
			l.poller.announceTasks()
			return false
		}
		can = can && event.Events == unix.EPOLLIN
	}
	return can
}

// serve reads a descriptor as gnet would, and reports false if that must.
func (l *Loop) serve(fd int32, now time.Duration) bool {
	s := l.enrolled.at(int(fd)).Load()
	if fd != l.bellFD && (s == nil || s.loop != l) { // it has been closed in this round
		return false
	}
	buffer := l.readBuffer()
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&buffer[0])), firstReadBytes, 0, 0, 0)
	if errno != 0 || n == 0 { // after an error, gnet's read meets the end
		return false
	}
	if s != nil {
		l.moderator.read(&s.readAt, now)
		s.received(buffer[:n])
	}
	return true
}
