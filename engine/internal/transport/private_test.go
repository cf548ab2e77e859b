package transport

import (
	"bytes"
	"crypto/tls"
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/panjf2000/gnet/v2/pkg/netpoll"

	"github.com/weirmq/weir/engine/internal/testkit/testcerts"
)

func TestSocketFitsItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(Socket{}); size > 80 {
		t.Errorf("a socket takes %d bytes, want at most 80", size)
	}
}

func TestGnetKeepsNoAddresses(t *testing.T) {
	loop := startLoops(t, 1).Loop(0)
	_, r := attached(t, loop, nil)
	onLoop(t, loop, func() {
		conn := reflect.ValueOf(r.link.(*Socket).conn).Elem()
		for _, name := range []string{"localAddr", "remoteAddr", "remote"} {
			if !conn.FieldByName(name).IsNil() {
				t.Errorf("gnet has kept %s", name)
			}
		}
		if attachment := (*netpoll.PollAttachment)(conn.FieldByName("pollAttachment").Addr().UnsafePointer()); attachment.Callback != nil {
			t.Error("gnet has kept its callback")
		}
	})
}

// A sealedClient is a TLS client whose records the test takes to its link itself.
type sealedClient struct {
	link *layeredLink
	got  *recorder
	sent []byte
	// given is how much of the first of records the link has had.
	records []byte
	given   int
	// copied says that the link has been paused within that record.
	copied bool
}

func newSealedClient(t *testing.T, loop *Loop, ca *testcerts.CA, version uint16, mark byte) *sealedClient {
	t.Helper()
	near, far := tcpPair(t)
	outer, l := &carrier{conn: near}, &layers{carrier: carrier{conn: far}}
	client, done := tls.Client(outer, ca.ClientConfig(ca.Client("device"))), make(chan error, 1)
	go func() { done <- client.Handshake() }()
	chain, err := l.startTLS(&tls.Config{
		Certificates: []tls.Certificate{ca.Server().TLS}, MaxVersion: version,
		ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: ca.ClientConfig().RootCAs,
	})
	check(t, errors.Join(err, await(t, done), far.Close()))
	if len(chain) != 2 {
		t.Fatalf("the client's chain has %d certificates", len(chain))
	}
	outer.conn = nil
	c := &sealedClient{sent: append(bytes.Repeat([]byte{mark}, 150_000), noise(100)...)}
	for piece := range slices.Chunk(c.sent, 50_000) { // records grow to the full size
		_, err = client.Write(piece)
		check(t, err)
	}
	_, c.got = attached(t, loop, l)
	c.link, c.records = c.got.link.(*layeredLink), outer.out
	return c
}

func TestTLSClientsShareBuffersAndKeepNoneWhenIdle(t *testing.T) {
	if !strings.HasPrefix(runtime.Version(), "go1.26") {
		t.Skip("private.go leaves this release's crypto/tls alone")
	}
	ca, loop := testcerts.New(t), startLoops(t, 1).Loop(0)
	var clients []*sealedClient
	for i, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13, tls.VersionTLS13} {
		clients = append(clients, newSealedClient(t, loop, ca, version, byte(i)))
	}
	random := rand.New(rand.NewPCG(1, 2))
	onLoop(t, loop, func() {
		// The clients take turns, and stop inside headers, inside records and between them.
		for slices.ContainsFunc(clients, func(c *sealedClient) bool { return len(c.records) > 0 }) {
			c := clients[random.IntN(len(clients))]
			record, rest := nextRecord(c.records)
			upTo := len(record)
			if random.IntN(2) == 0 {
				upTo = min(upTo, c.given+[]int{2, 900, 9000}[random.IntN(3)])
			}
			c.link.paused = random.IntN(3) == 0
			c.link.Received(record[c.given:upTo])
			if c.given = upTo; upTo == len(record) {
				c.records, c.given = rest, 0
			}
			raw := tlsRawInput.in(unsafe.Pointer(c.link.tls))
			c.copied = c.given > 0 && (c.copied || c.link.paused)
			least, most := min(c.given, 1)*len(recordBuffer{}), min(c.given, 1)*len(recordBuffer{})
			if c.copied && c.link.paused {
				least, most = c.given, c.given+c.given/4+8
			} else if c.copied { // it grows as any slice does
				least, most = c.given, 2*most
			}
			if raw.Cap() < least || raw.Cap() > most {
				t.Errorf("%d bytes into a record, the connection has a buffer of %d, want %d to %d", c.given, raw.Cap(), least, most)
				return
			}
		}
	})
	for i, c := range clients {
		if !bytes.Equal(c.got.bytes, c.sent) {
			t.Errorf("client %d sent %d bytes, and %d others came", i, len(c.sent), len(c.got.bytes))
		}
		conn := reflect.ValueOf(c.link.tls).Elem()
		for _, name := range []string{"ekm", "peerCertificates", "verifiedChains", "hand"} {
			if !conn.FieldByName(name).IsZero() {
				t.Errorf("the connection of client %d has kept %s", i, name)
			}
		}
	}
}
