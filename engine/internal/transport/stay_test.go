package transport

import (
	"io"
	"net"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2"
)

// echoing returns a client whose bytes come back in the turn that follows them. The answer is 1 if
// they were read by a loop that stays, and else 0.
func echoing(t *testing.T, loop *Loop) (net.Conn, *recorder) {
	t.Helper()
	client, r := attached(t, loop, nil)
	var answer []byte
	onLoop(t, loop, func() {
		r.received = func() {
			if answer = []byte{0}; loop.staying {
				answer[0] = 1
			}
			loop.Wake()
		}
	})
	loop.Bind(func() {
		if answer != nil {
			_, _ = r.link.Write(answer, nil) // the client would miss it
			answer = nil
		}
	})
	return client, r
}

func awaitStay(t *testing.T, client net.Conn) {
	t.Helper()
	for answer := []byte{0}; answer[0] == 0; {
		_, err := client.Write(answer)
		check(t, err)
		_, err = io.ReadFull(client, answer)
		check(t, err)
	}
}

func TestALoopThatStaysMissesNoTaskAndNoEnd(t *testing.T) {
	loop := startLoops(t, 1).Loop(0)
	client, r := echoing(t, loop)
	for range 50 {
		awaitStay(t, client)
		onLoop(t, loop, func() {})
		awaitStay(t, client)
		other, otherEnd := attached(t, loop, nil)
		awaitStay(t, client)
		check(t, other.Close())
		await(t, otherEnd.hungUp)
	}
	awaitStay(t, client)
	check(t, client.Close())
	await(t, r.hungUp)
}

func TestAnAlarmGoesOffWithinAStayAndAfterIt(t *testing.T) {
	loop, rung := startLoops(t, 1).Loop(0), make(chan struct{}, 1)
	delays := []time.Duration{0, time.Millisecond, stayTime / 2, 3 * stayTime, time.Millisecond}
	var due time.Time
	loop.Bind(func() {
		switch {
		case time.Now().Before(due):
		case len(delays) > 0:
			due = time.Now().Add(delays[0])
			loop.WakeAfter(delays[0])
			delays = delays[1:]
		default:
			due = time.Now().Add(time.Hour)
			rung <- struct{}{}
		}
	})
	await(t, rung)
}

func TestLoopsWithoutSpareProcessorsDoNotStay(t *testing.T) {
	if !startLoops(t, 2).Loop(0).stays || startLoops(t, 3).Loop(0).stays {
		t.Error("of four processors, two loops may keep theirs, and three may not")
	}
}

func TestOnlyTheDefaultPollerIsWaitedOn(t *testing.T) {
	for name, loop := range map[string]gnet.EventLoop{
		"no poller": &struct{ gnet.EventLoop }{},
		"no eventfd, as under poll_opt": &struct {
			gnet.EventLoop
			poller *struct{ fd int }
		}{poller: &struct{ fd int }{3}},
	} {
		if _, known := pollerOf(loop); known {
			t.Errorf("a loop with %s would stay", name)
		}
	}
}

func TestOnlyACrowdMakesALoopRest(t *testing.T) {
	for name, c := range map[string]struct {
		sockets  int
		interval time.Duration
		rests    bool
	}{
		"a lone client":            {1, 40 * time.Microsecond, false},
		"a lone client that waits": {1, 2 * restTime, false},
		"a few in lockstep":        {10, 100 * time.Microsecond, false},
		"a small fleet":            {1000, time.Millisecond, false},
		"a large fleet":            {1000, 250 * time.Microsecond, true},
	} {
		var m moderator
		stamps, now := make([]uint32, c.sockets), time.Minute
		for i := range 1000 {
			now += c.interval
			m.read(&stamps[i%c.sockets], now)
		}
		if m.rests(now) != c.rests {
			t.Errorf("%s: rests is %v", name, !c.rests)
		}
		if m.read(&stamps[999%c.sockets], now+restTime); m.rests(now + restTime) {
			t.Errorf("%s: it rests though a client has come straight back", name)
		}
	}
}
