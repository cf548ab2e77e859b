package sim

import "github.com/weirmq/weir/engine/internal/durable/record"

// checkMark follows the records that go with connects and disconnects. For each client id they must
// take turns, through takeovers, power cuts and shutdowns.
func (w *world) checkMark(mark record.Object) {
	connects := len(mark.Value) > 0
	if w.shadow.marked[mark.Name] == connects {
		w.fail(broken, "the log has two events of one kind in a row for %s; they are connects: %t", mark.Name, connects)
	}
	w.shadow.marked[mark.Name] = connects
}
