package message

import "github.com/weirmq/weir/engine/internal/base/ring"

// ReleaseStep is how many references are given up at once, which takes about a millisecond.
const ReleaseStep = 32 << 10

// Abandon takes over a queue's references, among which may be zero ones, for ReleaseAbandoned. They count
// as the table's memory until then.
func (t *Table) Abandon(refs ring.Ring[Ref]) { t.abandoned = append(t.abandoned, refs) }

// HasAbandoned reports whether ReleaseAbandoned has something to do.
func (t *Table) HasAbandoned() bool { return len(t.abandoned) > 0 }

// ReleaseAbandoned gives up no more than ReleaseStep of those references.
func (t *Table) ReleaseAbandoned() {
	last := len(t.abandoned) - 1
	refs := &t.abandoned[last]
	for left := ReleaseStep; left > 0 && refs.Len() > 0; left-- {
		if slot := refs.Front().Slot; slot != 0 {
			t.Release(slot)
		}
		refs.Pop()
	}
	if refs.Len() == 0 {
		*refs, t.abandoned = ring.Ring[Ref]{}, t.abandoned[:last]
	}
}
