package engine_test

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/engine"
)

func TestValidateNamesTheSettingAndTheCause(t *testing.T) {
	type config = engine.Config
	override := func(o engine.SessionOverride) func(*config) {
		return func(c *config) { c.Session.Override = []engine.SessionOverride{{User: "fine"}, o} }
	}
	for _, test := range []struct {
		key, cause string
		set        func(*config)
	}{
		{"listen", "at least one", func(c *config) { c.Listen = nil }},
		{"listen", "not an address", func(c *config) { c.Listen = []string{"127.0.0.1:0", "1883"} }},
		{"listen", "no port", func(c *config) { c.Listen = []string{"127.0.0.1:65536"} }},
		{"listen", "scheme", func(c *config) { c.Listen = []string{"ftp://127.0.0.1:21"} }},
		{"listen", "--allow-anonymous", func(c *config) { c.Listen = []string{":1883"} }},
		{"listen", "--allow-anonymous", func(c *config) { c.Listen = []string{"127.0.0.1:0", "tcp://[::]:1883"} }},
		{"admin.listen", "not an address", func(c *config) { c.Admin.Listen = "localhost" }},
		{"auth.allow_anonymous", "every client", func(c *config) { c.Auth.AllowAnonymous = new(false) }},
		{"shards", "256", func(c *config) { c.Shards = 257 }},
		{"session.max_inflight", "65535", func(c *config) { c.Session.MaxInflight = 65536 }},
		{"session.max_inflight_v3", "65535", func(c *config) { c.Session.MaxInflightV3 = 65536 }},
		{"session.max_expiry", "whole number", func(c *config) { c.Session.MaxExpiry = 1500 * time.Millisecond }},
		{"session.max_anonymous_expiry", "largest", func(c *config) { c.Session.MaxAnonymousExpiry = 1 << 32 * time.Second }},
		{"session.topics", `"a/#/b"`, func(c *config) { c.Session.Topics = []string{"a", "a/#/b"} }},
		{"session.keep_latest", "not a topic filter", func(c *config) { c.Session.KeepLatest = []string{""} }},
		{"session.overflow", "drop-oldest, drop-newest", func(c *config) { c.Session.Overflow = "drop" }},
		{"session.override[1]", "client_id", override(engine.SessionOverride{MaxMessages: new(1)})},
		{"session.override[1].max_bytes", "negative", override(engine.SessionOverride{User: "u", MaxBytes: new(int64(-1))})},
		{"session.override[1].overflow", "not one of", override(engine.SessionOverride{ClientID: "*", Overflow: new("")})},
		{"session.override[1].topics", "not a topic filter", override(engine.SessionOverride{ClientID: "*", Topics: []string{"a+"}})},
		{"shared.strategy", "round-robin", func(c *config) { c.Shared.Strategy = "random" }},
		{"retained.topics", "not a topic filter", func(c *config) { c.Retained.Topics = []string{"#a"} }},
		{"store.dir", "directory", func(c *config) { c.Store.Dir = "" }},
		{"store.sync", "always", func(c *config) { c.Store.Sync = "never" }},
		{"store.sync_interval", "longer than 0", func(c *config) { c.Store.Sync, c.Store.SyncInterval = "interval", 0 }},
		{"store.max_bytes", "at least", func(c *config) { c.Store.MaxBytes = 1000 }},
		{"store.overflow", "shed, refuse", func(c *config) { c.Store.Overflow = "drop-oldest" }},
		{"limits.max_packet_size", "largest", func(c *config) { c.Limits.MaxPacketSize = 1 << 30 }},
		{"limits.receive_maximum", "65535", func(c *config) { c.Limits.ReceiveMaximum = 65536 }},
		{"limits.topic_aliases", "65535", func(c *config) { c.Limits.TopicAliases = 65536 }},
		{"limits.max_keep_alive", "largest", func(c *config) { c.Limits.MaxKeepAlive = 24 * time.Hour }},
	} {
		c := engine.DefaultConfig()
		test.set(&c)
		var bad *engine.SettingError
		if err := c.Validate(); !errors.As(err, &bad) || bad.Key != test.key || !strings.Contains(bad.Cause, test.cause) {
			t.Errorf("got %v, want an error of %s with %q", err, test.key, test.cause)
		}
	}
}

// numericSettings visits every number in a configuration, with its key.
func numericSettings(v reflect.Value, prefix string, visit func(key string, field reflect.Value)) {
	for i := range v.NumField() {
		switch key, field := prefix+v.Type().Field(i).Tag.Get("toml"), v.Field(i); {
		case field.Kind() == reflect.Struct:
			numericSettings(field, key+".", visit)
		case field.CanInt():
			visit(key, field)
		}
	}
}

func TestValidateRefusesEveryNegativeNumber(t *testing.T) {
	c := engine.DefaultConfig()
	numericSettings(reflect.ValueOf(&c).Elem(), "", func(key string, field reflect.Value) {
		defer field.SetInt(field.Int())
		field.SetInt(-int64(time.Second))
		var bad *engine.SettingError
		if err := c.Validate(); !errors.As(err, &bad) || bad.Key != key {
			t.Errorf("a negative %s gives %v", key, err)
		}
	})
}

func TestZeroMeansNoLimit(t *testing.T) {
	t.Parallel()
	b := startBroker(t, func(c *engine.Config) {
		numericSettings(reflect.ValueOf(c).Elem(), "", func(key string, field reflect.Value) {
			if key != "store.sync_interval" {
				field.SetInt(0)
			}
		})
	})
	b.leaveSubscribed("away", "#")
	b.retainWords("a/b:1 c:2")
	b.restart()
	if got, want := b.backlogOf("away"), "a/b:1 c:2"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	b.expectRetainedWords("a/b:1 c:2")
}

func TestValidateAccepts(t *testing.T) {
	for name, set := range map[string]func(*engine.Config){
		"the defaults":                func(*engine.Config) {},
		"any loopback address":        func(c *engine.Config) { c.Listen = []string{"localhost:0", "tcp://[::1]:1883", "mqtt://127.0.0.2:1"} },
		"anyone, if asked for":        func(c *engine.Config) { c.Listen, c.Auth.AllowAnonymous = []string{":1883"}, new(true) },
		"no admin address":            func(c *engine.Config) { c.Admin.Listen = "" },
		"no directory, if it is idle": func(c *engine.Config) { c.Store.Dir, c.Store.Sync = "", "memory" },
	} {
		c := engine.DefaultConfig()
		set(&c)
		if err := c.Validate(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestStartWithABadSettingListsTheChoicesAndStoresNothing(t *testing.T) {
	c := engine.DefaultConfig()
	c.Listen, c.Admin.Listen = []string{"127.0.0.1:0"}, ""
	c.Store.Dir, c.Store.Sync = filepath.Join(t.TempDir(), "data"), "allways"
	var bad *engine.SettingError
	if _, err := engine.Start(c); !errors.As(err, &bad) || !slices.Equal(bad.Choices, []string{"always", "interval", "memory"}) {
		t.Errorf("got %#v", err)
	}
	if _, err := os.Stat(c.Store.Dir); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the directory: %v", err)
	}
}
