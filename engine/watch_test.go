package engine_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/testkit/testcerts"
)

func watching(c *engine.Config) { c.Watch.Interval = 10 * time.Millisecond }

// replace gives a path a content in one step.
func replace(t *testing.T, path, content string) {
	t.Helper()
	failOn(t, os.Rename(writeFile(t, content), path))
}

func TestAHalfRenewedPairKeepsTheOldOneUntilItIsWhole(t *testing.T) {
	t.Parallel()
	first, second := testcerts.New(t), testcerts.New(t)
	old, renewed := first.Server(), second.Server()
	b := startBroker(t, watching, func(c *engine.Config) {
		c.Listen, c.TLS = []string{"tls://127.0.0.1:0"}, engine.TLSConfig{CertFile: old.CertFile, KeyFile: old.KeyFile}
	})
	failOn(t, os.Rename(renewed.CertFile, old.CertFile))
	b.awaitLog("reload failed", "does not match")
	stays := b.dialSecurely("stays", first.ClientConfig())

	failOn(t, os.Rename(renewed.KeyFile, old.KeyFile))
	b.awaitLog("reloaded")
	b.wantAdmitted(t, second.ClientConfig(), true)
	stays.Ping()
	wantEqual(t, "the failures", b.ownMetric(`weir_reloads_total{result="failed"}`), 1)
}

func TestChangedPasswordsAndRulesHoldUnaskedButAnEmptiedACLDoesNot(t *testing.T) {
	t.Parallel()
	b := startBroker(t, watching, secured(t, "pattern old"))
	alice, bob := b.connect("alice", login("alice")), b.connect("bob", login("bob"))
	replace(t, b.config.Auth.PasswordFile, passwordLines("alice"))
	bob.ExpectDisconnect(codec.NotAuthorized)

	replace(t, b.config.Auth.ACLFile, "")
	b.awaitLog("reload failed", "has become empty")
	alice.Publish("old", "", 1)
	replace(t, b.config.Auth.ACLFile, "pattern new\n")
	b.awaitLog("reloaded", "disconnected=0")
	expectPublishDenied(t, alice, "old")
	alice.Publish("new", "", 1)
}

func TestAFileThatIsCutOffCostsNoMessageAndNoConnection(t *testing.T) {
	t.Parallel()
	b := startBroker(t, watching, secured(t, "pattern other\npattern plant/#\n"))
	alice := b.connect("alice", login("alice"))
	replace(t, b.config.Auth.ACLFile, "pattern other\npattern pla")
	b.awaitLog("must rest for longer", b.config.Auth.ACLFile)
	b.awaitLog("reload failed", "ends within a line")
	alice.Publish("plant/valve", "", 1)

	replace(t, b.config.Auth.PasswordFile, "")
	replace(t, b.config.Auth.ACLFile, "pattern plant/#\n")
	b.awaitLog("reload failed", b.config.Auth.PasswordFile+" has become empty")
	alice.Publish("other", "", 1)

	replace(t, b.config.Auth.PasswordFile, passwordLines("alice"))
	b.awaitLog("reloaded", "disconnected=0")
	expectPublishDenied(t, alice, "other")
}

func TestDeletingTheLastUserHoldsUnasked(t *testing.T) {
	t.Parallel()
	b := startBroker(t, watching, secured(t, "pattern #"), func(c *engine.Config) { replace(t, c.Auth.PasswordFile, passwordLines("alice")) })
	alice := b.connect("alice", login("alice"))
	failOn(t, engine.DeletePassword(b.config.Auth.PasswordFile, "alice"))
	alice.ExpectDisconnect(codec.NotAuthorized)
}

// fileSettings returns the fields whose keys end in _file, but for the cluster's secret.
func fileSettings(v reflect.Value) (fields []reflect.Value) {
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			fields = append(fields, fileSettings(v.Index(i))...)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if key := field.Tag.Get("toml"); strings.HasSuffix(key, "_file") && key != "secret_file" {
				fields = append(fields, value)
			}
			fields = append(fields, fileSettings(value)...)
		}
	}
	return fields
}

func TestEveryFileOfTheSettingsIsWatched(t *testing.T) {
	t.Parallel()
	config := engine.Config{Listeners: make([]engine.ListenerConfig, 1), Bridges: make([]engine.BridgeConfig, 1), Webhooks: make([]engine.WebhookConfig, 1)}
	fields := fileSettings(reflect.ValueOf(&config).Elem())
	for _, field := range fields {
		field.SetString(writeFile(t, ""))
	}
	wantEqual(t, "the number of files", len(config.LookAtFiles()), len(fields))

	folder := t.TempDir()
	for _, name := range []string{"0123abcd.0", "0123abcd.r0", "notes"} {
		rewrite(t, filepath.Join(folder, name), "")
	}
	config.TLS.ClientCAFile += ":" + folder
	wantEqual(t, "the number with a hashed folder", len(config.LookAtFiles()), len(fields)+2)
}
