// Package filewatch notices that files have changed and come to rest.
//
// It looks at each path in turn, since notifications miss what matters here: a link on the way that is
// swapped, as Kubernetes and ACME clients do, and a change on the far side of a mount.
//
// A State does not change, so any goroutine may use it. A Watch owns one goroutine, which makes all its calls.
package filewatch

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/weirmq/weir/engine/internal/base/setting"
)

const (
	minInterval = 10 * time.Millisecond
	// longestRest bounds the time between two attempts at files that have not changed again.
	longestRest = time.Minute
	// doubtfulLooks is for how many intervals files must rest that may be half written.
	doubtfulLooks = 15
	// restlessLooks is after how many intervals a change that is still not taken up is reported.
	restlessLooks = 60
)

// CheckInterval checks the time between two looks.
func CheckInterval(interval time.Duration) *setting.Error {
	if interval != 0 && interval < minInterval {
		return setting.Errorf("watch.interval", "must be at least %v, or 0 to read files only at a reload", minInterval)
	}
	return nil
}

// A stamp differs after any write, replacement or change of permissions.
type stamp struct {
	device, inode uint64
	size          int64
	changed       syscall.Timespec
}

// State is how some files were at one look. It lacks those that are missing, and pipes and the like,
// which cannot be read twice.
type State map[string]stamp

// Look follows symbolic links, and reads no file.
func Look(paths []string) State {
	state := make(State, len(paths))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			stat := info.Sys().(*syscall.Stat_t)
			state[path] = stamp{stat.Dev, stat.Ino, stat.Size, stat.Ctim}
		}
	}
	return state
}

// Equal reports whether no file differs.
func (s State) Equal(other State) bool { return maps.Equal(s, other) }

// Changed returns the paths that have come, gone or changed since an earlier look, in order.
func (s State) Changed(earlier State) []string {
	all := slices.AppendSeq(slices.Collect(maps.Keys(s)), maps.Keys(earlier))
	slices.Sort(all)
	return slices.DeleteFunc(slices.Compact(all), func(path string) bool { return s[path] == earlier[path] })
}

// Emptied reports whether a file is empty that was not at an earlier look.
func (s State) Emptied(path string, earlier State) bool {
	now, exists := s[path]
	return exists && now.size == 0 && earlier[path].size > 0
}

// Lost returns by how many bytes a file is shorter than at an earlier look, or 0.
func (s State) Lost(path string, earlier State) int64 {
	if now, exists := s[path]; exists {
		return max(earlier[path].size-now.size, 0)
	}
	return 0
}

// EndsWithinLine reads the end of a text file, as long as it was at the look, and reports whether its last line
// has no line end.
func (s State) EndsWithinLine(path string) bool {
	size := s[path].size
	if size == 0 {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false // whoever reads it all reports that
	}
	defer func() { _ = file.Close() }() // only read
	end := make([]byte, min(size, 2))
	if _, err := file.ReadAt(end, size-int64(len(end))); err != nil {
		return false
	}
	end = bytes.TrimSuffix(end, []byte{0}) // of UTF-16
	return !bytes.HasSuffix(end, []byte("\n")) && !bytes.HasSuffix(end, []byte("\r"))
}

// Options describe a Watch.
type Options struct {
	// Interval is the time between two looks. With 0 there are none.
	Interval time.Duration
	// Look returns how the files are now, and how they were when what is in force was read.
	Look func() (now, inForce State)
	// Doubt is asked once the two differ, and the files have been the same at two looks in a row. If it says
	// that their writer may only have paused, they must have been the same for the time that it is given.
	Doubt func(settled State, wait time.Duration) bool
	// Take is called then. If it fails it is called again, ever less often, and with again set until they
	// change once more.
	Take func(settled State, again bool) error
	// Restless is told, once, of the files that have long kept Take from being called.
	Restless func(paths []string)
}

// A Watch looks at files until it is closed.
type Watch struct{ stop, done chan struct{} }

// Start begins to look.
func Start(o Options) *Watch {
	w := &Watch{stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(w.done)
		if o.Interval > 0 {
			w.run(o)
		}
	}()
	return w
}

func (w *Watch) run(o Options) {
	var last State
	var still, waiting int // the looks since the last change, and since the first that Take has not been given
	var rest time.Duration // 0 until Take has failed on last
	var takeAt time.Time
	for {
		select {
		case <-w.stop:
			return
		case <-time.After(o.Interval): // a ticker could bring two looks together
		}
		now, inForce := o.Look()
		still++
		waiting++
		switch wait := doubtfulLooks * o.Interval; {
		case now.Equal(inForce):
			last, still, waiting, rest, takeAt = nil, 0, 0, 0, time.Time{}
		case last == nil || !now.Equal(last):
			last, still, rest, takeAt = now, 0, 0, time.Time{}
		case still == 1 && o.Doubt(now, wait):
			takeAt = time.Now().Add(wait - o.Interval)
		case time.Now().Before(takeAt):
		default:
			if waiting = 0; o.Take(now, rest > 0) != nil {
				rest = min(2*max(rest, o.Interval), longestRest)
				takeAt = time.Now().Add(rest)
			}
		}
		if rest > 0 {
			waiting = 0
		} else if waiting == restlessLooks {
			o.Restless(now.Changed(inForce))
		}
	}
}

// Close waits for a call that is under way.
func (w *Watch) Close() {
	close(w.stop)
	<-w.done
}
