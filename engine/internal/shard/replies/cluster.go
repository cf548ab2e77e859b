package replies

// In a cluster a reply may be published on any node, and its request may wait on any other. So a wait goes through the
// log with its request, and each node has all of them, in one order. All nodes then give a reply to the same request,
// and its publisher's node knows that it was taken.

import (
	"encoding/json"
	"math/rand/v2"
	"time"
)

// An announcement begins a wait, or without one ends it. Its times end the wait of a node that has died, and Until
// passes over an old one in a log that is being caught up with.
type announcement struct {
	ID    uint64
	Wait  *Wait         `json:",omitempty"`
	For   time.Duration `json:",omitempty"`
	Until time.Time     `json:",omitzero"`
}

func (a announcement) encode() string {
	text, _ := json.Marshal(a) // numbers, a time and text
	return string(text)
}

// Announce is Add in a cluster. The wait begins once the result has been through the log, to Hear.
func (t *Table) Announce(w *Wait, timeout time.Duration) (notice string) {
	id := rand.Uint64() | 1
	notice = announcement{id, w, timeout, time.Now().Add(timeout)}.encode()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.list(id, w)
	return notice
}

func (t *Table) list(id uint64, w *Wait) {
	if t.announced == nil {
		t.announced = make(map[uint64]*Wait)
	}
	t.announced[id], w.id = w, id
}

// Hear takes a notice from any node's Announce or Remove.
func (t *Table) Hear(notice string) {
	var a announcement
	if json.Unmarshal([]byte(notice), &a) != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch known, left := t.announced[a.ID], min(a.For, time.Until(a.Until)); {
	case known != nil && a.Wait == nil:
		t.remove(known)
	case known != nil:
		t.add(known)
	case a.Wait != nil && left > 0:
		t.list(a.ID, a.Wait)
		t.add(a.Wait)
		a.Wait.expiry = time.AfterFunc(left, func() { t.Remove(a.Wait) })
	}
}

// Forget ends the other nodes' waits, whose timers would keep a broker that has stopped in memory.
func (t *Table) Forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.announced {
		if w.Reply == nil {
			t.remove(w)
		}
	}
}
