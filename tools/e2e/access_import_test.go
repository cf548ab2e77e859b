package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/wire"
)

// at is one listener of whichever broker has its address.
func at(t *testing.T, address *net.TCPAddr) *broker {
	return &broker{t: t, Process: &weirproc.Process{Addr: address.String()}}
}

// serveImport stops Mosquitto and serves what it leaves, on all its listeners.
func (p *peer) serveImport(report ...string) *broker {
	p.t.Helper()
	p.stop()
	dir, out := filepath.Join(p.t.TempDir(), "data"), filepath.Join(p.t.TempDir(), "weir.toml")
	p.finish(p.program(binary, "import", "mosquitto", p.conf, "--data", dir, "--out", out)).prints(report...)
	b := &broker{t: p.t, dir: dir}
	b.command.Binary, b.command.Args = binary, []string{"serve", "--config", out, "--admin", "127.0.0.1:0", "--set", "log.format=json"}
	b.start()
	return b
}

// sameAfterImport checks that Weir gives what Mosquitto gave, and returns that.
func (p *peer) sameAfterImport(observe func() []string, report ...string) []string {
	p.t.Helper()
	theirs := observe()
	p.serveImport(report...)
	if diff := gocmp.Diff(theirs, observe()); diff != "" {
		p.t.Errorf("-Mosquitto +Weir:\n%s", diff)
	}
	return theirs
}

// writable returns those of the topics that a client may write, or that it is refused.
func (b *broker) writable(connect *codec.Connect, topics ...string) string {
	conn, err := wire.Dial(b.Addr, connect)
	if err != nil {
		return "refused"
	}
	c := client{conn, b.t}
	defer c.leave()
	return fmt.Sprint(slices.DeleteFunc(slices.Clone(topics), func(topic string) bool {
		return c.offer(codec.Publish{Topic: []byte(topic)}) == codec.NotAuthorized
	}))
}

func fileWith(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	saveFile(t, path, content)
	return path
}

func passwordFile(t *testing.T, users ...string) string {
	path := filepath.Join(t.TempDir(), "users")
	for _, user := range users {
		passwd(t, path, user)
	}
	return path
}

func TestEachListenerAdmitsWhomItDidBeforeAnImport(t *testing.T) {
	t.Parallel()
	staff, devices := passwordFile(t, "ann", "both"), passwordFile(t, "dev", "both")
	rules := fileWith(t, "topic write anonymous\nuser ann\ntopic write ann\nuser dev-*\ntopic write ann\ntopic $share/#\npattern write id/%c\npattern write user/%u\n")
	others := fileWith(t, "user dev\ntopic write ann\n")
	conf, listeners := "per_listener_settings true\nallow_anonymous true\n", []*broker(nil)
	for _, options := range []string{
		"allow_anonymous true",
		"allow_anonymous true\nacl_file " + rules,
		"password_file " + staff + "\nacl_file " + rules,
		"password_file " + devices + "\nacl_file " + others + "\nallow_anonymous true\nallow_zero_length_clientid false",
		"password_file " + devices + "\nacl_file " + rules + "\nallow_anonymous true\nuse_username_as_clientid true",
	} {
		address := freeAddress(t)
		conf, listeners = conf+fmt.Sprintf("listener %d 127.0.0.1\n%s\n", address.Port, options), append(listeners, at(t, address))
	}
	changed := func(connect *codec.Connect, change func(*codec.Connect)) *codec.Connect {
		change(connect)
		return connect
	}
	will := func(topic string) func(*codec.Connect) {
		return func(c *codec.Connect) { c.HasWill, c.Will.Topic, c.Will.Payload = true, []byte(topic), []byte("0") }
	}
	logins := []*codec.Connect{
		as("", "c"), as("", ""), as("ann", "c"), as("dev", "c"), as("dev", ""), as("both", "c"), as("dev-1", "c"), as("dev-*", "c"),
		as("both", "site/7"), as("both", "a+b"), as("both", "%u"), as("both", "c d"),
		changed(as("ann", "c"), will("forbidden")), changed(as("ann", "c"), will("$SYS/mine")), changed(as("dev", "c"), will("$SYS/broker/connection/c/state")),
		changed(as("both", "c"), func(c *codec.Connect) { c.Password = append(c.Password, "\x00rest of the buffer"...) }),
		changed(as("both", "c"), func(c *codec.Connect) { c.Password = nil }),
	}
	startMosquitto(t, conf).sameAfterImport(func() (seen []string) {
		for i, l := range listeners {
			for j, login := range logins {
				got := l.writable(login, "anonymous", "ann", "id/c", "id/dev", "id/both", "id/%u", "id/c d", "user/ann", "user/both", "user/dev-1", "$SYS/x")
				seen = append(seen, fmt.Sprintf("listener %d, login %d, %q as %q: %s", i, j, login.UserName, login.ClientID, got))
			}
		}
		return seen
	}, `^warning: .*"user dev-\*" names one user`, `^warning: .*a rule for \$share`, `^changed: a session belongs to its user`, `^changed: .*a client id with a /`)
}

func TestClientIDsNeedThePrefixThatTheyDid(t *testing.T) {
	t.Parallel()
	for options, want := range map[string]string{
		"clientid_prefixes secure-":                          "[[t] refused refused]",
		"clientid_prefixes secure-\nauto_id_prefix secure-x": "[[t] refused [t]]",
		"clientid_prefixes a":                                "[refused refused [t]]",
	} {
		old := startMosquitto(t, "allow_anonymous true\n"+options+"\n")
		got := old.sameAfterImport(func() []string {
			return []string{old.writable(as("", "secure-1"), "t"), old.writable(as("", "other"), "t"), old.writable(as("", ""), "t")}
		})
		if fmt.Sprint(got) != want {
			t.Errorf("%q gives %v, want %s", options, got, want)
		}
	}
}

func TestAMountPointHoldsAsItDidBeforeAnImport(t *testing.T) {
	t.Parallel()
	address := freeAddress(t)
	rules := fileWith(t, "topic #\ntopic deny site/secret\n")
	old := startMosquitto(t, fmt.Sprintf("allow_anonymous true\npersistence true\nacl_file %s\nlistener %d 127.0.0.1\nmount_point site/\n", rules, address.Port))
	site := at(t, address)
	site.subscriber("away", "#", 1).leave()
	old.publisher().send("site/before", "queued", false)
	seen := old.sameAfterImport(func() (seen []string) {
		inside, outside := site.dial(as("", "in")), old.dial(as("", "out"))
		inside.subscribe("#", 1)
		inside.subscribe("$SYS/#", 1)
		outside.subscribe("site/from/#", 1)
		for _, topic := range []string{"other/a", "sites/a", "site/a", "site/$x", "site/end"} {
			old.publisher().send(topic, "x", false)
		}
		for !slices.Contains(seen, "end") {
			seen = append(seen, strings.TrimPrefix(string(inside.take().Topic), "site/")) // Mosquitto 2.0.11 leaves it on
		}
		inside.leave()
		dying := as("", "dying")
		dying.HasWill, dying.Will.Topic, dying.Will.QoS = true, []byte("from/will"), 1
		seen = append(seen, site.writable(as("", "in"), "secret", "from/here"), string(outside.take().Topic))
		site.dial(dying).Close()
		seen = append(seen, string(outside.take().Topic))
		outside.leave()
		return seen
	})
	if want := "[a $x end [from/here] site/from/here site/from/will]"; fmt.Sprint(seen) != want {
		t.Errorf("got %v, want %s", seen, want)
	}
	if got := site.resume("away").take(); string(got.Topic) != "before" {
		t.Errorf("the imported queue begins with %q", got.Topic)
	}
}

func TestAnImportKeepsSessionsAndValuesUnderTheirOwnListenersRules(t *testing.T) {
	t.Parallel()
	remote, open := serve(t), freeAddress(t)
	remote.publisher().send("weather/now", "rain", true)
	old := startMosquitto(t, fmt.Sprintf("per_listener_settings true\npassword_file %s\nacl_file %s\npersistence true\nlistener %d 127.0.0.1\nallow_anonymous true\n"+
		"connection up\naddress %s\nnotifications false\ntopic weather/# in 1\n",
		passwordFile(t, "dev"), fileWith(t, "pattern dev/%c/#\n"), open.Port, remote.Addr))
	local := at(t, open)
	claiming := func() client {
		connect := wire.Persistent(codec.V5, "backend")
		connect.HasUserName, connect.UserName = true, []byte("unchecked")
		return local.dial(connect)
	}
	c := claiming()
	c.subscribe("weather/#", 1)
	c.takeText("rain")
	c.subscribe("orders/#", 1)
	c.send("shop/state", "open", true)
	c.leave()
	slashed := as("dev", "a/b")
	slashed.CleanStart, slashed.Properties = false, wire.Persistent(codec.V5, "").Properties
	c = old.dial(slashed)
	c.send("dev/a/b/state", "on", true)
	c.leave()
	remote.stop() // or the bridge would bring its value in again

	b := old.serveImport(`^retained values: 3$`, `^warning: sessions that get nothing .*: 1, such as "a/b"`)
	b.crash()
	local.publisher().send("orders/new", "while away", false)
	claiming().takeText("while away")
}

func TestAnImportKeepsTheValuesThatABridgeBroughtIn(t *testing.T) {
	t.Parallel()
	remote := serve(t)
	remote.publisher().send("weather/now", "rain", true)
	old := startMosquitto(t, fmt.Sprintf("allow_anonymous true\ncheck_retain_source false\nacl_file %s\npersistence true\n"+
		"connection up\naddress %s\nnotifications false\ntopic weather/# in 1\n", fileWith(t, "topic read #\n"), remote.Addr))
	old.subscriber("watcher", "#", 1).takeText("rain")
	remote.stop()
	// The bridge has another id on another host, and Mosquitto's default is to check.
	conf := contents(t, old.dir)[old.conf]
	saveFile(t, old.conf, strings.NewReplacer("check_retain_source false", "", "connection up", "connection renamed").Replace(conf))
	old.serveImport(`^retained values: 1$`).subscriber("later", "#", 1).takeText("rain")
}

func TestAnImportKeepsWhoPublishedEachValue(t *testing.T) {
	t.Parallel()
	rules := fileWith(t, "topic #\n")
	old := startMosquitto(t, fmt.Sprintf("allow_anonymous true\nacl_file %s\npersistence true\n", rules))
	old.publisher().send("site/state", "on", true)
	saveFile(t, rules, "topic read #\n")
	b := old.serveImport(`^retained values: 1$`, `^warning: retained values that are withheld.*: 1, such as "site/state"`)
	b.ctl("retained", "list").prints(`^withheld, .*: site/state$`)
	b.ctl("retained", "get", "site/state").prints(`^Publisher +\S`, `^Withheld +its publisher`)
	saveFile(t, rules, "topic #\n")
	b.ctl("reload").prints()
	b.subscriber("later", "#", 1).takeText("on")
}

func TestCertificatesNameTheUsersThatTheyDidBeforeAnImport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	openssl := func(args ...string) string {
		command := exec.CommandContext(t.Context(), needProgram(t, "openssl"), args...)
		command.Dir = dir
		return outputOf(t, command)
	}
	issue := func(name, subject string, more ...string) {
		openssl(append([]string{"req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-utf8", "-multivalue-rdn",
			"-keyout", name + ".key", "-out", name + ".crt", "-subj", subject}, more...)...)
	}
	issue("ca", "/CN=ca")
	signed := []string{"-CA", "ca.crt", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1,DNS:alternative"}
	issue("server", "/CN=server", signed...)
	rules := "user first\ntopic first\nuser last\ntopic last\nuser ann\ntopic ann\nuser alternative\ntopic last\n"
	subjects := []string{"/CN=first/O=x/CN=last", `/C=DE/O=Müller, Söhne \+ Co/OU=a\/b+UID=7/DC=x/CN=#1 "new" <a;b>=c/emailAddress=a@example.com`, "/O=nameless"}
	for i, subject := range subjects {
		issue(fmt.Sprint(i), subject, signed...)
		printed := openssl("x509", "-noout", "-subject", "-nameopt", "RFC2253", "-in", fmt.Sprint(i, ".crt"))
		rules += "user " + strings.TrimPrefix(printed, "subject=") + "topic subject\n"
	}
	conf := "per_listener_settings true\nallow_anonymous true\n"
	var listeners []*broker
	for _, options := range []string{"use_identity_as_username true", "use_subject_as_username true", "password_file " + passwordFile(t, "ann"), "allow_anonymous true"} {
		address := freeAddress(t)
		listeners = append(listeners, at(t, address))
		conf += fmt.Sprintf("listener %d 127.0.0.1\ncafile %s/ca.crt\ncertfile %[2]s/server.crt\nkeyfile %[2]s/server.key\nrequire_certificate true\nacl_file %s\n%s\n",
			address.Port, dir, fileWith(t, rules), options)
	}
	seen := startMosquitto(t, conf).sameAfterImport(func() (seen []string) {
		for i, l := range listeners {
			for j := range subjects {
				for _, password := range []string{"SECRETann", "wrong"} {
					login := as("ann", "")
					login.Password = []byte(password)
					seen = append(seen, fmt.Sprintf("%d %d %s %s", i, j, password, l.behindTLS(dir, fmt.Sprint(j)).writable(login, "first", "last", "subject", "ann")))
				}
			}
		}
		return seen
	})
	for _, want := range []string{"0 0 wrong [first]", "0 2 wrong refused", "1 1 wrong [subject]", "2 0 SECRETann [ann]", "2 0 wrong refused", "3 0 wrong [ann]"} {
		if !slices.Contains(seen, want) {
			t.Errorf("%q lacks %q", seen, want)
		}
	}
}

// behindTLS returns a plain address for one connection, which goes on to the listener
// with the named certificate of a folder.
func (b *broker) behindTLS(dir, name string) *broker {
	t := b.t
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, name+".crt"), filepath.Join(dir, name+".key"))
	check(t, err)
	ca, err := os.ReadFile(filepath.Join(dir, "ca.crt"))
	check(t, err)
	dialer := tls.Dialer{Config: &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: x509.NewCertPool()}}
	dialer.Config.RootCAs.AppendCertsFromPEM(ca)
	secure, err := dialer.DialContext(t.Context(), "tcp", b.Addr)
	check(t, err)
	front, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _, _ = front.Close(), secure.Close() })
	go func() {
		plain, err := front.Accept()
		if err != nil {
			return
		}
		go func() { _, _ = io.Copy(secure, plain) }() // the client sees any failure
		_, _ = io.Copy(plain, secure)
		_ = plain.Close()
	}()
	return at(t, front.Addr().(*net.TCPAddr))
}
