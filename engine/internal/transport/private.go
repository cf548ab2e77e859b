package transport

// gnet and crypto/tls keep, for as long as a connection lives, memory that they have no more use for: a
// tenth of all that a plain connection costs, and half of a TLS one. Neither has a way to let go of it.
// This file does that through fields that they do not export, and is the only one that writes to such fields.
//
// A field is found by its name and its type. With another version of a library it may be missing, and
// then the memory stays and nothing else changes.

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"net"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"unsafe"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/netpoll"
	"golang.org/x/sys/unix"
)

// A private is where a struct has a field of type T.
type private[T any] struct {
	offset uintptr
	found  bool
}

func findPrivate[T any](owner reflect.Type, name string) private[T] {
	field, ok := owner.FieldByName(name)
	return private[T]{field.Offset, ok && len(field.Index) == 1 && field.Type == reflect.TypeFor[T]()}
}

// in returns the field, which must have been found, of a struct of the type in which it was.
func (p private[T]) in(owner unsafe.Pointer) *T { return (*T)(unsafe.Add(owner, p.offset)) }

func (p private[T]) clear(owner unsafe.Pointer) {
	if p.found {
		*p.in(owner) = *new(T)
	}
}

// pollsByDescriptor says that gnet has been built with its default poller, which finds a connection
// in a map and never calls its attachment.
var pollsByDescriptor = findPrivate[int](reflect.TypeFor[netpoll.Poller](), "efd").found

// trimGnet takes from a stream's connection the three copies of its addresses, which gnet needs only
// for datagrams. LocalAddr and RemoteAddr return nil afterwards.
func trimGnet(c gnet.Conn) {
	conn := reflect.ValueOf(c)
	fields, at := conn.Type().Elem(), conn.UnsafePointer()
	findPrivate[net.Addr](fields, "localAddr").clear(at)
	findPrivate[net.Addr](fields, "remoteAddr").clear(at)
	findPrivate[unix.Sockaddr](fields, "remote").clear(at)
	if attachment := findPrivate[netpoll.PollAttachment](fields, "pollAttachment"); attachment.found && pollsByDescriptor {
		attachment.in(at).Callback = nil
	}
}

// The fields of a tls.Conn.
var (
	tlsConn = reflect.TypeFor[tls.Conn]()
	// rawInput has records as they came, input is the part of the last that is decrypted and unread, and
	// hand has handshake messages.
	tlsRawInput = findPrivate[bytes.Buffer](tlsConn, "rawInput")
	tlsInput    = findPrivate[bytes.Reader](tlsConn, "input")
	tlsHand     = findPrivate[bytes.Buffer](tlsConn, "hand")
	// After the handshake, only ConnectionState and VerifyHostname read these.
	tlsExporter     = findPrivate[func(string, []byte, int) ([]byte, error)](tlsConn, "ekm")
	tlsCertificates = findPrivate[[]*x509.Certificate](tlsConn, "peerCertificates")
	tlsChains       = findPrivate[[][]*x509.Certificate](tlsConn, "verifiedChains")

	// trimsTLS holds for the release of Go whose crypto/tls/conn.go this file agrees with. A field could keep
	// its name and change its use, so read that file again before adding a release.
	trimsTLS = strings.HasPrefix(runtime.Version(), "go1.26") && tlsRawInput.found && tlsInput.found && tlsHand.found
)

// forgetHandshake follows the last call of ConnectionState.
func (l *layers) forgetHandshake() {
	if trimsTLS {
		conn := unsafe.Pointer(l.tls)
		tlsExporter.clear(conn)
		tlsCertificates.clear(conn)
		tlsChains.clear(conn)
	}
}

// A recordBuffer holds the largest TLS record, and the slack that crypto/tls asks for behind it.
type recordBuffer [20 << 10]byte

var recordBuffers = sync.Pool{New: func() any { return new(recordBuffer) }}

// lendBuffer comes before reads on a loop, and gives crypto/tls a buffer if it has none.
func (l *layers) lendBuffer() {
	if l.tls == nil || !trimsTLS || l.lent != nil {
		return
	}
	if raw := tlsRawInput.in(unsafe.Pointer(l.tls)); raw.Cap() == 0 {
		l.lent = recordBuffers.Get().(*recordBuffer)
		*raw = *bytes.NewBuffer(l.lent[:0])
	}
}

// reclaimBuffers follows those reads, and takes the buffers in which nothing is left. A connection that is
// paused, as thousands may be at once, keeps only a copy of its partial record.
func (l *layers) reclaimBuffers(paused bool) {
	if l.tls == nil || !trimsTLS {
		return
	}
	conn := unsafe.Pointer(l.tls)
	if hand := tlsHand.in(conn); hand.Len() == 0 && hand.Cap() > 0 {
		*hand = bytes.Buffer{}
	}
	if raw, input := tlsRawInput.in(conn), tlsInput.in(conn); (raw.Len() == 0 || paused) && input.Len() == 0 {
		*raw, *input = *bytes.NewBuffer(append([]byte(nil), raw.Bytes()...)), bytes.Reader{}
		if l.lent != nil {
			recordBuffers.Put(l.lent)
			l.lent = nil
		}
	}
}
