package retained

// A value is withheld while its publisher may not write it. Working out a publisher's policy costs
// several times what sending a value does, so each value keeps its verdict, with the epoch in which
// that was found. The epoch moves whenever rights may have changed, and a scan judges again the
// values that it meets. So a change of rights visits no value.

// A Judge knows who may write what.
type Judge interface {
	// Version changes after any answer has. Answers that are not stable are never kept.
	Version() (version uint32, stable bool)
	// Begin returns a function that says whether a packed origin may write a topic, for one scan.
	Begin() (mayWrite func(origin, topic string) bool)
}

// The bits of a value's marks. Its QoS is below them, and the epoch of its verdict above.
const (
	qosMask  = 3
	judged   = 4
	withheld = 8
	// visited is for the cache of bodies.
	visited = 16
	epochAt = 5
)

// Epoch returns a number that changes whenever a value may have come to be withheld, or ceased to be.
func (v *Values) Epoch() uint32 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	epoch, _ := v.epoch()
	return epoch
}

func (v *Values) epoch() (epoch uint32, stable bool) {
	if v.caps.Judge == nil {
		return v.epochBase, true
	}
	version, stable := v.caps.Judge.Version()
	return v.epochBase + version, stable
}

// A hearing judges the values of one scan, under the read lock.
type hearing struct {
	judge    Judge
	mayWrite func(origin, topic string) bool
	// mark is what a value has if it was judged in this epoch.
	mark   uint32
	stable bool
}

func (v *Values) beginHearing() hearing {
	epoch, stable := v.epoch()
	return hearing{judge: v.caps.Judge, mark: epoch<<epochAt | judged, stable: stable}
}

func (h *hearing) withholds(topic string, v *value) bool {
	if h.judge == nil || v.origin == "" {
		return false
	}
	marks := v.marks.Load()
	if h.stable && marks&^(qosMask|withheld|visited) == h.mark {
		return marks&withheld != 0
	}
	if h.mayWrite == nil {
		h.mayWrite = h.judge.Begin()
	}
	marks = marks&(qosMask|visited) | h.mark
	if !h.mayWrite(v.origin, topic) {
		marks |= withheld
	}
	v.marks.Store(marks)
	return marks&withheld != 0
}
