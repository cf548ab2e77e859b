package transport

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"testing"

	"github.com/panjf2000/gnet/v2"
)

// These tests hold what the transport takes gnet to do.

func TestEachDoorbellFindsALoopOfItsOwn(t *testing.T) {
	const n = 7
	loops, found := startLoops(t, n), make(map[gnet.EventLoop]bool)
	for i := range n {
		found[loops.Loop(i).gnet] = true
	}
	if len(found) != n {
		t.Errorf("%d doorbells are on %d loops", n, len(found))
	}
}

func TestNoRingIsLost(t *testing.T) {
	loop, turns := startLoops(t, 1).Loop(0), make(chan struct{}, 1)
	loop.Bind(func() {
		select {
		case turns <- struct{}{}:
		default:
		}
	})
	for range 2000 {
		await(t, turns)
		loop.Wake()
	}
}

func TestALoopThatKeepsRingingItselfStillReads(t *testing.T) {
	loop := startLoops(t, 1).Loop(0)
	loop.Bind(loop.Wake)
	client, r := attached(t, loop, nil)
	check(t, client.Close())
	await(t, r.hungUp)
}

func TestParkingLosesAndReordersNothing(t *testing.T) {
	loop, data := startLoops(t, 1).Loop(0), noise(8<<20)
	client, r := attached(t, loop, nil)
	parkings := 0
	onLoop(t, loop, func() {
		r.received = func() {
			if r.link.Pause() {
				parkings++
			}
			r.link.Resume()
		}
	})
	_, err := client.Write(data)
	check(t, errors.Join(err, client.Close()))
	await(t, r.hungUp)
	if !bytes.Equal(r.bytes, data) || parkings < len(data)/readBufferBytes {
		t.Errorf("got %d bytes, of %d or others, in %d parkings", len(r.bytes), len(data), parkings)
	}
}

func TestAParkedSocketIsWrittenAndNotRead(t *testing.T) {
	loop := startLoops(t, 1).Loop(0)
	client, r := attached(t, loop, nil)
	onLoop(t, loop, func() {
		r.link.Pause()
		_, _ = r.link.Write([]byte("o"), []byte("ut"))
	})
	_, err := client.Write([]byte("in"))
	check(t, err)
	if got, err := io.ReadAll(io.LimitReader(client, 3)); string(got) != "out" {
		t.Fatalf("got %q, %v", got, err)
	}
	marker, later := attached(t, loop, nil)
	check(t, marker.Close())
	await(t, later.hungUp)
	onLoop(t, loop, func() {
		if len(r.bytes) > 0 {
			t.Errorf("%q was read", r.bytes)
		}
		r.link.Resume()
	})
	check(t, client.Close())
	if await(t, r.hungUp); string(r.bytes) != "in" {
		t.Errorf("got %q after resuming", r.bytes)
	}
}

// A link may report only bytes that are with the kernel: its caller times a stall
// by them, and closes it once all are taken.
func TestWriteReportsWhatTheSocketHasTakenAndWritableFollows(t *testing.T) {
	for _, framed := range []bool{false, true} {
		for _, toTheEnd := range []bool{false, true} {
			var over *layers
			if framed {
				over = webSocketLayers()
			}
			loop, data := startLoops(t, 1).Loop(0), noise(24<<20)
			client, r := attached(t, loop, over)
			taken, head := 0, 100_000
			write := func() {
				n, err := r.link.Write(data[min(taken, head):head], data[max(taken, head):])
				if taken += n; err != nil {
					t.Error(err)
				}
			}
			if onLoop(t, loop, write); taken == len(data) {
				t.Fatal("a socket that is not read has taken everything")
			}
			read := make(chan []byte)
			readAll := func() {
				got, _ := io.ReadAll(client) // what is missing shows
				read <- got
			}
			if toTheEnd {
				go readAll()
				for taken < len(data) {
					await(t, r.writable)
					onLoop(t, loop, write)
				}
			}
			if onLoop(t, loop, r.link.Close); !toTheEnd {
				go readAll()
			}
			got := await(t, read)
			if framed {
				got = payloadOf(got)
			}
			if len(got) < taken || !bytes.HasPrefix(data, got) {
				t.Errorf("framed %t, to the end %t: %d bytes were reported taken, and %d, or others, have arrived", framed, toTheEnd, taken, len(got))
			}
		}
	}
}

func TestAWriteAfterCloseReachesNobody(t *testing.T) {
	loop := startLoops(t, 1).Loop(0)
	_, closed := attached(t, loop, nil)
	onLoop(t, loop, closed.link.Close)
	heir, r := attached(t, loop, nil) // which is given the same descriptors
	onLoop(t, loop, func() {
		if _, err := closed.link.Write([]byte("stale"), nil); !errors.Is(err, net.ErrClosed) {
			t.Errorf("the write gave %v", err)
		}
		closed.link.Close()
		_, _ = r.link.Write([]byte("own"), nil)
		r.link.Close()
	})
	if got, err := io.ReadAll(heir); string(got) != "own" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestASocketIsStillWrittenAfterItsInputHasEnded(t *testing.T) {
	loop := startLoops(t, 1).Loop(0)
	client, r := attached(t, loop, nil)
	check(t, client.(*net.TCPConn).CloseWrite())
	await(t, r.hungUp)
	onLoop(t, loop, func() {
		_, _ = r.link.Write([]byte("last"), nil)
		r.link.Close()
	})
	if got, err := io.ReadAll(client); string(got) != "last" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestCloseWriteResetsNoClientThatIsStillWriting(t *testing.T) {
	loop := startLoops(t, 1).Loop(0)
	client, r := attached(t, loop, nil)
	onLoop(t, loop, func() {
		_, _ = r.link.Write([]byte("last"), nil)
		r.link.CloseWrite()
	})
	_, err := client.Write(noise(8 << 20))
	check(t, err)
	if got, err := io.ReadAll(client); string(got) != "last" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestStopClosesEverySocketAndRefusesMore(t *testing.T) {
	loops, err := StartLoops(1, Buffers{}, slog.New(slog.DiscardHandler))
	check(t, err)
	loop := loops.Loop(0)
	polled, _ := attached(t, loop, nil)
	parked, r := attached(t, loop, nil)
	onLoop(t, loop, func() { r.link.Pause() })
	check(t, loops.Stop())
	late, server := tcpPair(t)
	if err := loop.attach(server, slot{}, nil, nil, nil); !errors.Is(err, errStopping) {
		t.Errorf("attaching gave %v", err)
	}
	for _, client := range []net.Conn{polled, parked, late} {
		_, err := io.ReadAll(client)
		check(t, err)
	}
}
