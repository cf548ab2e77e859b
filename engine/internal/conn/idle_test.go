package conn_test

import (
	"fmt"
	"runtime"
	"testing"
	"unsafe"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/access/auth"
)

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// The bound is a session, a connection, a client id and their places in the shard's tables. It has no
// room for any of the parts that are behind a pointer. The test is not parallel, since it reads the heap.
func TestAnIdleConnectionHasNoneOfItsRareParts(t *testing.T) {
	const clients, most = 3000, 384 + 208 + 16 + 72
	r := newRig(t, 1, false, nil)
	visit := func(i int) {
		l := r.open(&codec.Connect{Version: codec.V5, ClientID: fmt.Appendf(nil, "device-%09d", i), CleanStart: true, KeepAlive: 60})
		l.conn.Received(codec.AppendPing(nil, codec.PINGREQ))
		r.settle()
		if l.writes != 1 || l.closed || l.halfClosed {
			t.Fatalf("client %d got %x", i, l.written)
		}
		l.written = nil
	}
	visit(clients) // so that what is made once is not counted
	before := liveHeap()
	for i := range clients {
		visit(i)
	}
	defer runtime.KeepAlive(r)
	rigsOwn := int(unsafe.Sizeof(rigLink{}) + unsafe.Sizeof(auth.Identity{}))
	if each := (liveHeap()-before)/clients - rigsOwn; each > most {
		t.Errorf("an idle connection takes %d bytes, want at most %d", each, most)
	} else {
		t.Logf("an idle connection takes %d bytes", each)
	}
}
