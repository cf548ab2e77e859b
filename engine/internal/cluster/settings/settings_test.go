package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const secret = "0123456789abcdef\n0123456789abcde"

func file(t *testing.T, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestCheckNamesTheKeyAndTheCause(t *testing.T) {
	third := func(peer string) func(*Settings) { return func(s *Settings) { s.Peers[2] = peer } }
	for _, c := range []struct {
		change func(*Settings)
		want   string // empty if all is well
	}{
		{func(*Settings) {}, ""},
		{func(s *Settings) { *s = Settings{} }, ""},
		{func(s *Settings) { s.Listen, s.Advertise = ":1", "a:1" }, ""},
		{third("[fd00::1]:7883"), ""},
		{func(s *Settings) { s.Listen = "" }, "cluster.listen: it is empty"},
		{func(s *Settings) { s.Listen = "a" }, `cluster.listen: "a" is not host:port`},
		{func(s *Settings) { s.Listen = "0.0.0.0:1" }, "cluster.advertise: it is needed"},
		{func(s *Settings) { s.Advertise = "[::]:1" }, `cluster.advertise: "[::]:1" names no host`},
		{func(s *Settings) { s.Advertise = "d:1" }, `cluster.peers: this node, "d:1", is not among a:1, b:1, c:1`},
		{func(s *Settings) { s.Peers = nil }, "cluster.peers: it lists 0"},
		{func(s *Settings) { s.Peers = s.Peers[:2] }, "cluster.peers: it lists 2"},
		{third("B:1"), `cluster.peers: "B:1" is listed twice`},
		{third("https://c:1"), `cluster.peers: "https://c:1" is not host:port`},
		{third("c:70000"), `cluster.peers: the port of "c:70000"`},
		{third("c:"), `cluster.peers: the port of "c:"`},
		{third("10.0.0.256:1"), `cluster.peers: the host of "10.0.0.256:1"`},
		{third(" c:1"), `cluster.peers: the host of " c:1"`},
		{func(s *Settings) { s.SecretFile = "" }, "cluster.secret_file: it is empty"},
		{func(s *Settings) { s.SecretFile += "x" }, "cluster.secret_file: open "},
		{func(s *Settings) { s.SecretFile = file(t, secret[1:]+"\n") }, "has 31 bytes, and needs at least 32"},
		{func(s *Settings) { s.SecretFile = file(t, strings.Repeat(secret, 3000)) }, "has more than 65536 bytes"},
	} {
		s := Settings{Listen: "a:1", Peers: []string{"a:1", "b:1", "c:1"}, SecretFile: file(t, secret)}
		c.change(&s)
		if err := s.Check(); (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", s, err, c.want)
		}
	}
}

func TestSecretSurvivesAnEditor(t *testing.T) {
	binary := "\x80" + secret[2:] + "\n"
	for content, want := range map[string]string{
		secret: secret, secret + "\n": secret, "\ufeff" + strings.ReplaceAll(secret+"\n", "\n", "\r\n"): secret, binary: binary,
	} {
		if got, err := (Settings{SecretFile: file(t, content)}).Secret(); err != nil || string(got) != want {
			t.Errorf("%q gives %q, %v", content, got, err)
		}
	}
}
