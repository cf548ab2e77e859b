package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weirmq/weir/codec"
)

const (
	modem       = "-tls1_2 -cipher AES128-SHA"
	newerModem  = "-tls1_2 -cipher AES128-SHA256"
	forwardOnly = "-tls1_2 -cipher ECDHE-RSA-AES128-GCM-SHA256"
)

// Each configuration is tried on Mosquitto, and then on what the import makes of it.
func TestTLSOptionsMeanWhatTheyDoToMosquitto(t *testing.T) {
	t.Parallel()
	p := newPKI(t, "")
	p.run(`
		openssl ca -config mid.cnf -revoke bob.pem
		openssl ca -config mid.cnf -gencrl -out mid.crl
		openssl crl -in mid.crl -text -noout | grep -q 'Version 1'
		openssl ca -config mid.cnf -gencrl -crl_lastupdate 20200101000000Z -crl_nextupdate 20200201000000Z -out expired.crl
		openssl ca -config root.cnf -gencrl -out root.crl
		cat root.crl mid.crl > both.crl
		cat cas.pem mid.crl > cas-and-crl.pem
		cat server.key server.pem mid.pem > all.pem
		mkdir path half
		cp root.pem mid.pem mid.crl path
		cp mid.pem half
		openssl rehash path half
		cp stranger.pem path
		echo keyUsage=keyCertSign > usage
		openssl x509 -in root.pem -signkey root.key -clrext -extfile usage -out unconstrained.pem
		openssl req -new -key carol.key -subj /CN=old -out old.csr
		openssl x509 -req -in old.csr -CA unconstrained.pem -CAkey root.key -set_serial -5 -out old.pem
		openssl x509 -req -in old.csr -CA root.pem -CAkey root.key -set_serial 0x$(openssl x509 -in root.pem -noout -serial | cut -d= -f2) -out twin.pem
		openssl ca -config root.cnf -revoke twin.pem
		openssl ca -config root.cnf -gencrl -out twin.crl`)
	const (
		server          = "allow_anonymous true;certfile @server.pem;keyfile @server.key;"
		plain           = server + "cafile @cas.pem;"
		certified       = "certfile @all.pem;keyfile @all.pem;require_certificate true;use_identity_as_username true;"
		alice           = "-cert alice.pem -key alice.key -cert_chain mid.pem"
		bob             = "-cert bob.pem -key bob.key -cert_chain mid.pem"
		carol, stranger = "-cert carol.pem -key carol.key", "-cert stranger.pem -key stranger.key"
	)
	for name, c := range map[string]struct {
		conf, report string
		devices      map[string]bool
	}{
		"intermediate in cafile": {plain, "RSA key exchange", map[string]bool{"-tls1_3": true, modem: true, newerModem: true}},
		"intermediate in capath": {server + "capath @path", "", map[string]bool{"": true}},
		"no intermediate":        {server + "cafile @root.pem", "", map[string]bool{"": false}},
		"named ciphers":          {plain + "ciphers AES128-SHA:DHE-RSA-AES128-SHA", "does not have DHE-RSA-AES128-SHA", map[string]bool{modem: true, newerModem: false, forwardOnly: false, "-tls1_3": true}},
		"groups of ciphers":      {plain + "ciphers HIGH:!aNULL:!kRSA:!NOSUCH", "!NOSUCH", map[string]bool{modem: false, forwardOnly: true}},
		"only one that Go lacks": {plain + "ciphers ECDHE-RSA-AES256-SHA384", "only TLS 1.3", map[string]bool{modem: false, forwardOnly: false, "-tls1_3": true}},
		"suites of TLS 1.3":      {plain + "ciphers_tls1.3 TLS_AES_128_GCM_SHA256", "ciphers_tls1.3: in TLS 1.3", map[string]bool{"-tls1_3 -ciphersuites TLS_AES_128_GCM_SHA256": true}},
		"TLS 1.3":                {plain + "tls_version tlsv1.3", "", map[string]bool{"-tls1_2": false, "-tls1_3": true}},
		"TLS 1.2":                {plain + "tls_version tlsv1.2", "", map[string]bool{"-tls1_2": true, "-tls1_3": true}},
		"CAs in capath":          {certified + "capath @path", "", map[string]bool{alice: true, carol: true, stranger: false, "": false}},
		"cafile and capath":      {certified + "cafile @root.pem;capath @half", "", map[string]bool{"-cert alice.pem -key alice.key": true, carol: true}},
		"old certificates":       {certified + "cafile @unconstrained.pem", "RSA-PSS", map[string]bool{"-cert old.pem -key carol.key": true}},
		"list of the issuer":     {certified + "cafile @cas.pem;crlfile @mid.crl", "", map[string]bool{alice: true, bob: false, carol: false}},
		"issuer sent by clients": {certified + "cafile @root.pem;crlfile @mid.crl", "", map[string]bool{alice: true, bob: false, carol: false}},
		"list of the root":       {certified + "cafile @root.pem;crlfile @root.crl", "", map[string]bool{alice: false, carol: true}},
		"the root's serial":      {certified + "cafile @root.pem;crlfile @twin.crl", "", map[string]bool{"-cert twin.pem -key carol.key": false, carol: true}},
		"both lists":             {certified + "cafile @root.pem;crlfile @both.crl", "", map[string]bool{alice: true, bob: false, carol: true}},
		"list in capath":         {certified + "capath @path;crlfile @root.crl", "", map[string]bool{alice: true, bob: false, carol: true}},
		"list in cafile":         {certified + "cafile @cas-and-crl.pem;crlfile @root.crl", "", map[string]bool{alice: true, bob: false}},
		"expired list":           {certified + "cafile @cas.pem;crlfile @expired.crl", "", map[string]bool{alice: false}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			mosquitto := startMosquitto(t, p.expand(c.conf))
			address := mosquitto.Addr
			p.wantAdmitted(t, "Mosquitto", address, c.devices)
			mosquitto.Addr = "tls://" + address
			mosquitto.imported(c.report)
			p.wantAdmitted(t, "Weir", address, c.devices)
		})
	}
}

func (p pki) serve(t *testing.T, settings string) (address string) {
	t.Helper()
	_, bound := serveListener(t, p.expand("address = 'tls://127.0.0.1:0';cert_file = '@server.pem';key_file = '@server.key';chain_file = '@mid.pem';"+settings))
	return strings.TrimPrefix(bound, "tls://")
}

func TestOldDevicesNeedASetting(t *testing.T) {
	t.Parallel()
	const tls10, tls11 = "-tls1 -cipher AES128-SHA@SECLEVEL=0", "-tls1_1 -cipher ECDHE@SECLEVEL=0"
	p := newPKI(t, "")
	for settings, devices := range map[string]map[string]bool{
		"": {modem: false, newerModem: false, tls11: false, forwardOnly: true},
		"[tls];ciphers = 'AES128-SHA:AES128-SHA256'":  {modem: true, newerModem: true, tls10: false, "-tls1_3": true},
		"ciphers = 'none';[tls];ciphers = 'DEFAULT'":  {modem: false, forwardOnly: true},
		"min_version = '1.0';[tls];ciphers = 'HIGH'":  {tls10: true, tls11: true},
		"min_version = '1.1';[tls];min_version = '1'": {tls10: false, tls11: true},
	} {
		p.wantAdmitted(t, "Weir with "+settings, p.serve(t, settings), devices)
	}
}

// measureRecords relays one connection, and keeps the length of the server's longest
// TLS record.
func measureRecords(t *testing.T, server string) (address string, longest *atomic.Int64) {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	far, err := new(net.Dialer).DialContext(t.Context(), "tcp", server)
	check(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), far.Close() })
	longest = new(atomic.Int64)
	go func() {
		near, err := listener.Accept()
		if err != nil {
			return
		}
		defer func() { _ = near.Close() }()
		go func() { _, _ = io.Copy(far, near) }()
		for header := make([]byte, 5); err == nil; {
			if _, err = io.ReadFull(io.TeeReader(far, near), header); err == nil {
				length := int64(header[3])<<8 | int64(header[4])
				longest.Store(max(longest.Load(), length))
				_, err = io.CopyN(near, far, length)
			}
		}
	}()
	return listener.Addr().String(), longest
}

// The certificate is longer than any of the limits, and so are the message and, with a
// client's certificate in it, a session ticket.
func TestADeviceGetsRecordsOfTheSizeThatItAsksFor(t *testing.T) {
	t.Parallel()
	p := newPKI(t, strings.Repeat(",DNS:one-of-the-many-names-of-the-broker.example", 110))
	open, certified := p.serve(t, ""), p.serve(t, "client_ca_file = '@cas.pem';ciphers = 'DEFAULT'")
	const alice = " -cert alice.pem -key alice.key"
	message := (&codec.Publish{Topic: []byte("t"), Payload: bytes.Repeat([]byte("0123456789"), 4000)}).Append(nil, codec.V311)
	subscribe, suback := []byte{0x82, 6, 0, 1, 0, 1, 't', 0}, []byte{0x90, 3, 0, 1, 0}
	for _, c := range []struct {
		server, options string
		// sealing is the most that the suite adds to a record.
		sealing int64
	}{
		{open, forwardOnly, 24},
		{certified, modem + alice, 52},
		{open, "-tls1_3 -ciphersuites TLS_AES_128_GCM_SHA256", 17},
		{open, "-tls1_3 -ciphersuites TLS_CHACHA20_POLY1305_SHA256 -groups X448:P-256", 17}, // which takes a second hello
		{certified, "-tls1_3 -ciphersuites TLS_AES_256_GCM_SHA384" + alice, 17},
	} {
		for _, size := range []int64{512, 1024, 2048, 4096} {
			options := fmt.Sprintf("%s -maxfraglen %d", c.options, size)
			address, longest := measureRecords(t, c.server)
			d := p.device(t, address, options)
			if !d.admitted() {
				t.Fatalf("%s: the device is not admitted", options)
			}
			_, err := d.Write(append(subscribe, message...))
			check(t, err)
			got := make([]byte, len(suback)+len(message))
			if _, err := io.ReadFull(d, got); err != nil || !bytes.Equal(got, append(suback, message...)) {
				t.Errorf("%s: the message did not come back: %v", options, err)
			}
			if d.stop(); longest.Load() > size+c.sealing || longest.Load() < size {
				t.Errorf("%s: the longest record has %d bytes", options, longest.Load())
			}
		}
	}
}

// A full handshake is dear to a modem, and TLS 1.2's ticket can be cut like the rest.
func TestADeviceWithSmallRecordsResumesItsSession(t *testing.T) {
	t.Parallel()
	const options = forwardOnly + " -cert alice.pem -key alice.key -maxfraglen 512"
	p := newPKI(t, "")
	server := p.serve(t, "client_ca_file = '@cas.pem'")
	address, longest := measureRecords(t, server)
	p.wantAdmitted(t, "Weir", address, map[string]bool{options + " -sess_out session": true})
	if longest.Load() > 512+24 {
		t.Errorf("the longest record has %d bytes", longest.Load())
	}
	// Without its certificate, only the session can admit it.
	p.wantAdmitted(t, "Weir", server, map[string]bool{forwardOnly + " -maxfraglen 512 -sess_in session": true})
}
