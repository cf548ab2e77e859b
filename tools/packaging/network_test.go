package packaging

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

// networks counts those of the sandbox.
var networks atomic.Int32

// A network is a bridge within the sandbox, with a name server. No address is given out twice.
type network struct {
	t          *testing.T
	bridge     string
	last       netip.Addr
	resolvConf string
	names      sync.Map // from a name with its final dot to a netip.Addr
}

// newNetwork takes the lines that resolv.conf has beside the server's.
func newNetwork(t *testing.T, options string) *network {
	number := byte(networks.Add(1))
	n := &network{t: t, bridge: fmt.Sprint("bridge", number), last: netip.AddrFrom4([4]byte{10, 77, number, 1}), resolvConf: filepath.Join(t.TempDir(), "resolv.conf")}
	shell{t: t}.line(fmt.Sprintf("ip link add %s up type bridge && ip address add %s/24 dev %[1]s", n.bridge, n.last))
	check(t, os.WriteFile(n.resolvConf, fmt.Appendf(nil, "nameserver %s\n%s\n", n.last, options), 0o644))
	server, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(n.last, 53)))
	check(t, err)
	t.Cleanup(func() { _ = server.Close() })
	go n.answer(server)
	return n
}

// addHost returns the address of a new network namespace, which is also its name.
func (n *network) addHost() netip.Addr {
	n.last = n.last.Next()
	shell{t: n.t}.line(strings.NewReplacer("HOST", n.last.String(), "BRIDGE", n.bridge).Replace(
		"ip netns add HOST && ip link add vHOST up master BRIDGE type veth peer name eth0 netns HOST && " +
			"ip -n HOST address add HOST/24 dev eth0 && ip -n HOST link set eth0 up && ip -n HOST link set lo up"))
	return n.last
}

// removeHost leaves an address silent, so that whoever still uses it waits.
func (n *network) removeHost(host netip.Addr) {
	run(n.t, "/", "ip", "link", "delete", "v"+host.String())
}

func (n *network) answer(server *net.UDPConn) {
	for buffer := make([]byte, 1500); ; {
		size, asker, err := server.ReadFrom(buffer)
		if err != nil {
			return
		}
		var message dnsmessage.Message
		if message.Unpack(buffer[:size]) != nil || len(message.Questions) != 1 {
			continue
		}
		question := message.Questions[0]
		message.Response, message.Authoritative, message.Additionals = true, true, nil
		if address, known := n.names.Load(question.Name.String()); !known {
			message.RCode = dnsmessage.RCodeNameError
		} else if question.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: address.(netip.Addr).As4()},
			}}
		}
		if reply, err := message.Pack(); err == nil {
			_, _ = server.WriteTo(reply, asker) // it asks again
		}
	}
}
