package main

// Each node's peers know it by the address of its proxy. The proxy cannot read what passes, but the server name in a
// ClientHello says who dials. A cut goes by the direction of the bytes and not by who has dialled, since etcd's
// streams are dialled by their receiver. What meets a cut waits there, the end of a connection too, and arrives late
// when it heals, as it would over TCP.

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
)

// A network joins the nodes of a cluster. It is safe for concurrent use.
type network struct {
	// names has the proxies' addresses.
	names   []string
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu     sync.Mutex
	healed *sync.Cond
	cuts   map[way]bool
}

type way struct{ from, to int }

// newNetwork starts a proxy for each address.
func newNetwork(targets []string) (*network, error) {
	n := &network{cuts: make(map[way]bool)}
	n.healed = sync.NewCond(&n.mu)
	n.ctx, n.cancel = context.WithCancel(context.Background())
	var named sync.WaitGroup
	named.Add(1)
	defer named.Done()
	for to, target := range targets {
		name, err := n.listen(func(dialler net.Conn) {
			named.Wait()
			n.carry(dialler, to, target)
		})
		if err != nil {
			n.cancel()
			return nil, err
		}
		n.names = append(n.names, name)
	}
	return n, nil
}

// listen serves the connections to a free port until close.
func (n *network) listen(serve func(net.Conn)) (address string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	context.AfterFunc(n.ctx, func() { _ = listener.Close() })
	n.running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			n.running.Go(func() {
				defer n.own(conn)()
				serve(conn)
			})
		}
	})
	return listener.Addr().String(), nil
}

// own closes a connection at release, or with the network.
func (n *network) own(conn net.Conn) (release func()) {
	stop := context.AfterFunc(n.ctx, func() { _ = conn.Close() })
	return func() {
		stop()
		_ = conn.Close()
	}
}

func (n *network) close() {
	n.cancel()
	n.heal()
	n.running.Wait()
}

// cut holds back whatever one node sends to another from now on.
func (n *network) cut(from, to int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cuts[way{from, to}] = true
}

func (n *network) heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.cuts)
	n.healed.Broadcast()
}

// pass waits until a way is open.
func (n *network) pass(w way) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.cuts[w] {
		n.healed.Wait()
	}
}

func (n *network) carry(dialler net.Conn, to int, target string) {
	hello, err := readRecord(dialler)
	from := slices.IndexFunc(n.names, func(name string) bool {
		return bytes.Contains(hello, []byte("-"+strings.NewReplacer(".", "-", ":", "-").Replace(name)+".node.weir"))
	})
	if err != nil || from < 0 { // no cut could hold it
		return
	}
	there, back := way{from, to}, way{to, from}
	n.pass(there)
	node, err := net.Dial("tcp", target)
	if err != nil {
		n.pass(back)
		return
	}
	defer n.own(node)()
	var pumping sync.WaitGroup
	pumping.Go(func() { n.pump(dialler, node, back) })
	n.pump(node, io.MultiReader(bytes.NewReader(hello), dialler), there)
	pumping.Wait()
}

// readRecord returns one of TLS.
func readRecord(r io.Reader) ([]byte, error) {
	const headerBytes = 5
	record := make([]byte, headerBytes)
	if _, err := io.ReadFull(r, record); err != nil {
		return nil, err
	}
	record = append(record, make([]byte, binary.BigEndian.Uint16(record[3:]))...)
	_, err := io.ReadFull(r, record[headerBytes:])
	return record, err
}

func (n *network) pump(to net.Conn, from io.Reader, w way) {
	defer func() { _ = to.Close() }()
	for buffer := make([]byte, 16<<10); ; {
		count, err := from.Read(buffer)
		n.pass(w)
		if _, writeErr := to.Write(buffer[:count]); err != nil || writeErr != nil {
			return
		}
	}
}
