package e2e

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/eclipse/paho.golang/autopaho"
	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
)

// serveListener adds a listener, given as the keys of its table, and returns where
// it is bound. The configuration may go on with other tables.
func serveListener(t *testing.T, configuration string) (b *broker, bound string) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "weir.toml")
	check(t, os.WriteFile(file, []byte("[[listener]]\n"+configuration), 0o600))
	b = &broker{t: t, dir: filepath.Join(t.TempDir(), "data")}
	b.command = weirproc.Serve(binary, b.dir, "shards=3")
	b.command.Args = append(b.command.Args, "--config", file, "--allow-anonymous")
	b.start()
	_, bound, _ = strings.Cut(b.Logged("ready")[0]["listen"], ",")
	return b, bound
}

// mosquittoAt is mosquitto for a listener other than the first.
func (b *broker) mosquittoAt(bound, tool, args string) *exec.Cmd {
	b.t.Helper()
	defer func(first string) { b.Addr = first }(b.Addr)
	b.Addr = strings.TrimPrefix(bound, "tls://")
	return b.mosquitto(tool, "mqttv5", args)
}

func (b *broker) awaitClosed(reason string, want int) {
	b.t.Helper()
	b.awaitMetric(fmt.Sprintf("weir_connections_closed_total{reason=%q}", reason), want)
}

func needProgram(t *testing.T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	unavailable(t, name+" is not installed; Debian has a package of that name")
	return ""
}

// opensslFiles makes ca.pem and, each with a .key, server.pem, alice.pem and
// stranger.pem, which is not the CA's. It returns their directory.
func opensslFiles(t *testing.T) string {
	t.Helper()
	const signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE"
	dir := t.TempDir()
	for _, c := range [][2]string{{"ca"}, {"stranger"}, {"alice", signed}, {"server", signed + " -addext subjectAltName=IP:127.0.0.1"}} {
		args := fmt.Sprintf("req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=%[1]s -keyout %[1]s.key -out %[1]s.pem %s", c[0], c[1])
		command := exec.CommandContext(t.Context(), needProgram(t, "openssl"), strings.Fields(args)...)
		command.Dir = dir
		outputOf(t, command)
	}
	return dir
}

func TestMosquittoToolsOverTLS(t *testing.T) {
	t.Parallel()
	dir := opensslFiles(t)
	in := strings.NewReplacer("DIR", dir).Replace
	listener := in("address = 'tls://127.0.0.1:0'\ncert_file = 'DIR/server.pem'\nkey_file = 'DIR/server.key'\n")
	b, bound := serveListener(t, listener)
	for _, version := range []string{"tlsv1.2", "tlsv1.3"} {
		options := in("--cafile DIR/ca.pem -t t --tls-version ") + version
		outputOf(t, b.mosquittoAt(bound, "mosquitto_pub", options+" -r -q 1 -m "+version))
		if got := outputOf(t, b.mosquittoAt(bound, "mosquitto_sub", options+" -C 1")); got != version+"\n" {
			t.Errorf("got %q over %s", got, version)
		}
	}

	check(t, os.WriteFile(in("DIR/acl"), []byte("pattern readwrite users/%u\n"), 0o600))
	b, bound = serveListener(t, listener+in("client_ca_file = 'DIR/ca.pem'\n[auth]\nacl_file = 'DIR/acl'\n"))
	options, alice := in("--cafile DIR/ca.pem -t users/alice"), in(" --cert DIR/alice.pem --key DIR/alice.key")
	outputOf(t, b.mosquittoAt(bound, "mosquitto_pub", options+alice+" -r -q 1 -m mine"))
	for i, certificate := range []string{"", in(" --cert DIR/stranger.pem --key DIR/stranger.key")} {
		if b.mosquittoAt(bound, "mosquitto_pub", options+certificate+" -r -q 1 -m theirs").Run() == nil {
			t.Errorf("a client with %q was served", certificate)
		}
		b.awaitClosed("tls_handshake", i+1)
	}
	if got := outputOf(t, b.mosquittoAt(bound, "mosquitto_sub", options+alice+" -C 1")); got != "mine\n" {
		t.Errorf("got %q over mutual TLS", got)
	}
}

func TestBothPahoClientsOverWebSocket(t *testing.T) {
	t.Parallel()
	_, bound := serveListener(t, "address = 'ws://127.0.0.1:0'")
	address, err := url.Parse(bound + "/mqtt")
	check(t, err)
	toOld, toNew := make(chan string, inboxSize), make(chan string, inboxSize)

	finish := func(token mqtt.Token) {
		t.Helper()
		receive(t, token.Done())
		check(t, token.Error())
	}
	old := mqtt.NewClient(mqtt.NewClientOptions().AddBroker(address.String()).SetAutoReconnect(false))
	finish(old.Connect())
	defer old.Disconnect(1000)
	finish(old.Subscribe("to/old", 2, func(_ mqtt.Client, m mqtt.Message) { toOld <- string(m.Payload()) }))

	up := make(chan struct{}, inboxSize)
	current, err := autopaho.NewConnection(t.Context(), autopaho.ClientConfig{
		ServerUrls:     []*url.URL{address},
		OnConnectionUp: func(*autopaho.ConnectionManager, *paho.Connack) { up <- struct{}{} },
		ClientConfig: paho.ClientConfig{
			PacketTimeout: weirproc.Patience,
			OnPublishReceived: []func(paho.PublishReceived) (bool, error){func(r paho.PublishReceived) (bool, error) {
				toNew <- string(r.Packet.Payload)
				return true, nil
			}},
		},
	})
	check(t, err)
	receive(t, up)
	_, err = current.Subscribe(t.Context(), &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "to/new", QoS: 2}}})
	check(t, err)

	for qos := range byte(3) {
		for _, want := range []string{"small", strings.Repeat("0123456789", 30_000)} {
			finish(old.Publish("to/new", qos, false, want))
			_, err := current.Publish(t.Context(), &paho.Publish{Topic: "to/old", QoS: qos, Payload: []byte(want)})
			check(t, err)
			if receive(t, toNew) != want || receive(t, toOld) != want {
				t.Fatalf("a message of %d bytes at QoS %d has changed", len(want), qos)
			}
		}
	}
	check(t, current.Disconnect(t.Context()))
}

// haproxyTo starts a proxy that connects from 127.0.0.2, and returns its address.
func haproxyTo(t *testing.T, target, option string) string {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	check(t, err)
	defer func() { _ = listener.Close() }()
	socket, err := listener.File()
	check(t, err)
	defer func() { _ = socket.Close() }()
	file := filepath.Join(t.TempDir(), "haproxy.cfg")
	check(t, os.WriteFile(file, fmt.Appendf(nil, `global
	maxconn 20
	nbthread 1
listen mqtt
	mode tcp
	bind fd@3
	timeout connect 1m
	timeout client 1m
	timeout server 1m
	server weir %s source 127.0.0.2 %s
`, strings.TrimPrefix(target, "tls://"), option), 0o600))
	var output strings.Builder
	command := exec.CommandContext(t.Context(), needProgram(t, "haproxy"), "-db", "-f", file)
	command.ExtraFiles, command.Stderr = []*os.File{socket}, &output
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, command.Start())
	t.Cleanup(func() {
		if _ = command.Wait(); t.Failed() { // the context has killed it
			t.Logf("haproxy wrote:\n%s", output.String())
		}
	})
	return listener.Addr().String()
}

func TestBehindHAProxy(t *testing.T) {
	t.Parallel()
	for _, option := range []string{"send-proxy", "send-proxy-v2"} {
		t.Run(option, func(t *testing.T) {
			t.Parallel()
			in := strings.NewReplacer("DIR", opensslFiles(t)).Replace
			for listener, options := range map[string]string{
				"address = '127.0.0.1:0'": "",
				in("address = 'tls://127.0.0.1:0'\ncert_file = 'DIR/server.pem'\nkey_file = 'DIR/server.key'"): in(" --cafile DIR/ca.pem"),
			} {
				b, bound := serveListener(t, listener+"\nproxy_from = ['127.0.0.2']\n[log]\nlevel = 'debug'")
				subscriber := b.subscriber("subscriber", "t", 1)
				outputOf(t, b.mosquittoAt(haproxyTo(t, bound, option), "mosquitto_pub", "-A 127.0.0.3 -i device -t t -q 1 -m hello"+options))
				subscriber.takeText("hello")
				entry, err := b.Await("connection closed", weirproc.Patience)
				check(t, err)
				if entry["client"] != "device" || !strings.HasPrefix(entry["remote"], "127.0.0.3:") {
					t.Errorf("the log has %v, want the client's own address", entry)
				}
			}

			b, bound := serveListener(t, "address = '127.0.0.1:0'\nproxy_from = ['127.0.0.9']")
			if b.mosquittoAt(haproxyTo(t, bound, option), "mosquitto_pub", "-t t -q 1 -m hello").Run() == nil {
				t.Error("a proxy that is not trusted was served")
			}
			b.awaitClosed("protocol_error", 1)
		})
	}
}

func TestAUnixSocketIsServedAgainAfterAKill(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "weir") //nolint:usetesting // t.TempDir can be too long for a socket
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	path := filepath.Join(dir, "s")
	b, _ := serveListener(t, fmt.Sprintf("address = 'unix://%s'", path))
	b.kill()
	_, err = os.Lstat(path)
	check(t, err)
	b.start()
	conn, err := new(net.Dialer).DialContext(t.Context(), "unix", path)
	check(t, err)
	if reason, answered := knock(t, conn); !answered || reason != codec.Success {
		t.Errorf("answered is %t, with %v", answered, reason)
	}
}
