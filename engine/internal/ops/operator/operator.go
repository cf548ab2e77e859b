package operator

import (
	"github.com/weirmq/weir/engine/internal/conn"
	"github.com/weirmq/weir/engine/internal/ops/effects"
)

// Operator looks into a running broker and mends it. Its methods are safe for concurrent
// use, and no loop calls them.
type Operator struct {
	*conn.Server
	// AbsorbedBans has the effects of AbsorbBans.
	AbsorbedBans effects.Book

	probes   []*probe
	surveyor surveyor
}

// New returns the operator of a server's broker.
func New(server *conn.Server) *Operator {
	o := &Operator{Server: server, surveyor: surveyor{wanted: make(chan struct{}, 1), done: make(chan struct{})}}
	o.probes = o.newProbes()
	return o
}
