package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/internal/wire"
)

func TestCtlFailsInOneLine(t *testing.T) {
	t.Parallel()
	b := serve(t)
	for args, want := range map[string]string{
		"": "a command is needed", "statsu": "did you mean status?", "session": "ID is needed", "kick a b": `unexpected argument "b"`,
		"sessions --sort size": "--sort", "sessions --state away": "state", "sessions --limit 0": "--limit", "sessions --all --limit 5": "not both",
		"delete": "--offline-for", "delete --offline-for soon": "30d", "release a 70000": "65535", "why a b/#": "topic", "trace": "--client",
		"trace --client a --for 2h": "at most", "publish a": "PAYLOAD", "publish a/+ x": "not a topic", "publish a x --qos 3": "qos",
		"retained list a/#/b": "filter", "retained get a --raw --json": "not both", "status --admin nowhere": "not an admin address",
		"status --ca ca.pem": "tls://", "status -token=x": "unknown flag -t;",
	} {
		if o := b.ctl(strings.Fields(args)...).fails(2, want); o.stdout != "" {
			t.Errorf("%s printed %q", args, o.stdout)
		}
	}
	for _, verb := range []string{"session", "kick", "purge", "delete"} {
		b.ctl(verb, "ghost").fails(1, `"ghost"`)
	}
	if o := b.ctl("status", "--token", "hunter2").fails(1, "refused the token from --token"); strings.Contains(o.stderr, "hunter2") {
		t.Error("the token is repeated")
	}
	b.ctl("status", "--data", t.TempDir()).fails(1, "no token")
	b.ctl("status", "--admin", "unix://"+filepath.Join(b.dir, "absent")).fails(1, "cannot reach the broker")
}

// serveWith starts a broker with more flags, which beat the usual ones.
func serveWith(t *testing.T, flags ...string) *broker {
	t.Helper()
	b := &broker{t: t, dir: t.TempDir()}
	b.command = weirproc.Serve(binary, b.dir)
	b.command.Args = append(b.command.Args, flags...)
	b.start()
	return b
}

func TestCtlOverAUnixSocketWithAGivenToken(t *testing.T) {
	t.Parallel()
	b := serveWith(t, "--admin", "unix://"+filepath.Join(t.TempDir(), "s"), "--set", "admin.token=a-token-of-our-own")
	b.ctl("status", "--token", "a-token-of-our-own").prints(`^Weir`)
	command := b.program(binary, "ctl", "status", "--data", b.dir)
	command.Env = append(command.Env, "WEIR_ADMIN_TOKEN=a-token-of-our-own")
	b.finish(command).prints(`^Weir`)
}

func TestCtlOverTLS(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil) // for its certificate, which is good for 127.0.0.1
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	check(t, err)
	certFile, keyFile := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	check(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw}), 0o600))
	check(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	b := serveWith(t, "--admin", "tls://127.0.0.1:0", "--set", "tls.cert_file="+certFile, "--set", "tls.key_file="+keyFile)
	b.ctl("status", "--ca", certFile).prints(`^Weir`)
	b.ctl("status").fails(1, "--ca FILE")
	b.ctl("status", "--admin", strings.TrimPrefix(b.Admin, "tls://")).fails(2, "tls://")
}

func TestCtlReloadsAsAHangupDoes(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "weir.toml")
	write := func(text string) { check(t, os.WriteFile(file, []byte(text), 0o600)) }
	write("")
	b := serveWith(t, "--config", file)
	b.ctl("reload").prints(`^reloaded$`)
	write("session.max_mesages = 7")
	b.ctl("reload").fails(2, "did you mean session.max_messages?")
	write("session.max_messages = 7\nlog.level = 'debug'\nshards = 7")
	b.ctl("reload").prints(`only after a restart: shards$`)
	b.dial(wire.Persistent(codec.V5, "after")).leave()
	b.ctl("session", "after").prints(`^Caps +7 messages`)
	b.ctl("compact").prints()
	_, err := b.AwaitLine(func(line string) bool { return weirproc.ParseEntry(line)["level"] == "DEBUG" }, weirproc.Patience)
	check(t, err)
}
