package transport

import (
	"sync"
	"sync/atomic"
)

const enrolledPage = 1024

// enrolled has the sockets that gnet polls, by descriptor. Those are dense in a process and not on a
// loop, so all loops share it. An entry is written only by the loop that has the descriptor open.
type enrolled struct {
	growing sync.Mutex
	pages   atomic.Pointer[[]*[enrolledPage]atomic.Pointer[Socket]]
}

func newEnrolled() *enrolled {
	e := new(enrolled)
	e.pages.Store(new([]*[enrolledPage]atomic.Pointer[Socket]))
	return e
}

func (e *enrolled) at(fd int) *atomic.Pointer[Socket] {
	if pages := *e.pages.Load(); fd/enrolledPage < len(pages) {
		return &pages[fd/enrolledPage][fd%enrolledPage]
	}
	e.growing.Lock()
	defer e.growing.Unlock()
	pages := *e.pages.Load()
	for fd/enrolledPage >= len(pages) {
		pages = append(pages, new([enrolledPage]atomic.Pointer[Socket]))
	}
	e.pages.Store(&pages)
	return &pages[fd/enrolledPage][fd%enrolledPage]
}
