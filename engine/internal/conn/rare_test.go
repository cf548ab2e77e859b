package conn

import (
	"net/netip"
	"testing"
	"unsafe"
)

func TestConnFitsItsSizeClass(t *testing.T) {
	if size := unsafe.Sizeof(Conn{}); size > 208 {
		t.Errorf("a connection takes %d bytes, want at most 208", size)
	}
}

func TestAnyRemoteAddressIsKept(t *testing.T) {
	for text, usual := range map[string]bool{
		"": true, "192.0.2.7:1": true, "0.0.0.0:0": true, "[2001:db8::7]:65535": true, "[fe80::7%eth0]:1": false, "[::]:1": false,
	} {
		remote, _ := netip.ParseAddrPort(text) // the empty one stands for none
		var c Conn
		if c.setRemote(remote); c.remote() != remote || (c.rare == nil) != usual {
			t.Errorf("%q is kept as %v, with %+v", text, c.remote(), c.rare)
		}
	}
}
