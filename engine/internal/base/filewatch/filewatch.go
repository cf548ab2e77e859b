// Package filewatch notices that files have changed and come to rest.
//
// It looks at each path in turn, since notifications miss what matters here: a link on the way that is
// swapped, as Kubernetes and ACME clients do, and a change on the far side of a mount.
//
// A State does not change, so any goroutine may use it. A Watch owns one goroutine, which makes all its calls.
package filewatch

import (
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

// Options describe a Watch.
type Options struct {
	// Interval is the time between two looks. With 0 there are none.
	Interval time.Duration
	// Look returns how the files are now, and how they were when what is in force was read.
	Look func() (now, inForce State)
	// Take is called once the two differ, and the files have been the same at two looks in a row. If it
	// fails it is called again, ever less often, and with again set until they change once more.
	Take func(settled State, again bool) error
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
	var rest time.Duration // 0 until Take has failed on last
	var retryAt time.Time
	for {
		select {
		case <-w.stop:
			return
		case <-time.After(o.Interval): // a ticker could bring two looks together
		}
		switch now, inForce := o.Look(); {
		case !now.Equal(last) || now.Equal(inForce):
			last, rest = now, 0
		case rest > 0 && time.Now().Before(retryAt):
		case o.Take(now, rest > 0) != nil:
			rest = min(2*max(rest, o.Interval), longestRest)
			retryAt = time.Now().Add(rest)
		}
	}
}

// Close waits for a call that is under way.
func (w *Watch) Close() {
	close(w.stop)
	<-w.done
}
