package migrate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/weirmq/weir/cmd/weir/internal/settings"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// installation returns a folder with a configuration, and the files that one may name.
func installation(t *testing.T, conf string) string {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	check(t, err)
	certificate, err := x509.CreateCertificate(rand.Reader, new(x509.Certificate), new(x509.Certificate), key.Public(), key)
	check(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	check(t, err)
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "conf.d"), 0o700))
	for name, content := range map[string]string{
		"mosquitto.conf": conf, "pw": "", "my pw": "", "acl": "topic read #", "acl2": "user dev-*\ntopic read $share/#\npattern a/%c",
		"crt":           string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})),
		"key":           string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret})),
		"conf.d/a.conf": "max_inflight_messages 2\npassword_file pw", "conf.d/A.conf": "max_inflight_messages 1\nlistener 1",
		"conf.d/B.conf": "max_inflight_messages 3\ninclude_dir .", "conf.d/z.conf.bak": "allow_anonymous true",
	} {
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

// convert takes lines with ; between them. It returns the settings and notes likewise,
// with ~ for the folder, and checks that the settings load as they were meant.
func convert(t *testing.T, conf string) string {
	t.Helper()
	dir := installation(t, strings.ReplaceAll(conf, ";", "\n"))
	result, err := Mosquitto(filepath.Join(dir, "mosquitto.conf"))
	check(t, err)
	text, file := result.Settings.Changes(), filepath.Join(dir, "weir.toml")
	check(t, os.WriteFile(file, []byte(text), 0o600))
	if loaded, err := settings.Load(settings.Sources{File: file}); (err == nil) != result.Listens() {
		t.Errorf("%s\nhas listeners: %t, and loads with the error %v", text, result.Listens(), err)
	} else if err == nil && (loaded.Changes() != text || !reflect.DeepEqual(loaded.Bridges, result.Settings.Bridges)) {
		t.Errorf("%s\nloads as\n%s", text, loaded.Changes())
	}
	text = fmt.Sprintf("listens on %v\n%s%s\n%v", result.Settings.Listen, text, strings.Join(result.Notes, "\n"), result.Source)
	return strings.NewReplacer(dir, "~", "\n\n", ";", "\n", ";").Replace(text)
}

// expect takes texts with | between them. One that begins with ! must be absent.
func expect(t *testing.T, conf, wanted string) {
	t.Helper()
	got := convert(t, conf)
	for want := range strings.SplitSeq(wanted, "|") {
		if text, absent := strings.CutPrefix(want, "!"); strings.Contains(got, text) == absent {
			t.Errorf("%s\ngave %s\nwant %s", conf, got, want)
		}
	}
}

const secure = "listener 8883;certfile crt;keyfile key;cafile crt;"

func TestOptionsAreCarriedOverOrListed(t *testing.T) {
	for conf, wanted := range map[string]string{
		"": "listens on [127.0.0.1:1883]|allow_anonymous = true|max_expiry = 0|{ false",
		"port 1;bind_address ::1;listener 2;listener 0 my socket;listener 3;socket_domain ipv4;password_file my pw": `[[::1]:1 :2 unix://~/my socket 0.0.0.0:3]|allow_anonymous = false|"~/my pw"`,
		"listener 80 localhost;protocol websockets;allow_anonymous true":                                            `address = "ws://localhost:80";origins = ["*"]|listens on []`,
		secure + "password_file pw":                                              `"tls://:8883";cert_file = "~/crt";key_file = "~/key"|!client_ca_file`,
		secure + "require_certificate true;use_identity_as_username true":        `client_ca_file = "~/crt"|allow_anonymous = false|certificate_user = "common-name"|!;allow_session_transfer|changed: a session belongs`,
		secure + "require_certificate true;allow_anonymous true":                 `client_ca_file = "~/crt"|trust_user_names = true;certificate_user = "none"|warning: listener tls://:8883`,
		"include_dir conf.d":                                                     `[:1]|max_inflight = 3|"~/pw"|allow_anonymous = false|B.conf:2: include_dir: `,
		"persistence true;persistence_location db/;check_retain_source 0":        "{~/db/mosquitto.db true|check_source = false",
		"max_queued_messages 5;max_queued_bytes 0;max_keepalive 60":              `max_messages = 5;overflow = "drop-newest"|max_keep_alive = "1m"`,
		"persistent_client_expiration 2w;message_size_limit 4096":                `max_expiry = "14d"|max_packet_size = "8KiB"|changed: ~/mosquitto.conf:2`,
		"message_size_limit 4096;max_packet_size 100":                            "max_packet_size = \"100B\"|not carried over: ~/mosquitto.conf:1",
		"password_file pw;listener 1;max_connections 2;listener 2":               "!max_connections =",
		"password_file pw;port 1;max_connections 2;listener 2;max_connections 3": "max_connections = 5",
		"queue_qos0_messages true;retain_available true;acl_fille hunter2":       ":1: queue_qos0_messages|!retain_available|:3: acl_fille: it is not a known|!hunter2",
		"certfile crt;listener 1;allow_anonymous true":                           ":1: certfile: it stands before the first listener",
		"connection a b;address h ::1:2;remote_clientid c;remote_username u;remote_password p #;restart_timeout 5 9;" +
			`topic # both 2 l/ "";topic "a b";topic "" IN 1 x y # why`: `name = "a_b";addresses = ["h:1883", "[::1]:2"];prefer_first_address = true;protocol = "3.1.1";client_id = "c";user = "u";password = "p #";|` +
			`min_backoff = "5s";max_backoff = "9s"|filter = "#";direction = "both";qos = 2;local_prefix = "l/";[|filter = "a b";direction = "out";qos = 0|` +
			`forward]];direction = "in";qos = 1;local_prefix = "x";remote_prefix = "y"|map[local.c:a_b]`,
		"connection a;address h:1;topic t;bridge_capath /etc/ssl/certs/;bridge_protocol_version mqttv50": `["tls://h:1"];protocol = "5"|!ca_file`,
		"connection a;address h:1;topic t;bridge_capath cas":                                             "![[bridge]]|left out: bridge a",
		"connection a;address h:1;topic t;bridge_psk 0123abcd":                                           "![[bridge]]|left out: bridge a|!0123abcd",
	} {
		expect(t, conf, wanted)
	}
}

func TestAListenerThatAnyPageMayUseIsReported(t *testing.T) {
	const webSocket = "listener 80 localhost;protocol websockets;allow_anonymous true;"
	expect(t, webSocket, `warning: listener ws://localhost:80: origins = ["*"]`)
	expect(t, webSocket+"websockets_origin https://app.example", `origins = ["https://app.example"]|!warning`)
}

func TestAccessIsNeverWider(t *testing.T) {
	const each, open = "per_listener_settings true;", "allow_anonymous true;"
	for conf, wanted := range map[string]string{
		"listener 1":                                   "listens on []|left out: listener :1: Mosquitto admits nobody",
		"password_file pw":                             "[127.0.0.1:1883]|allow_anonymous = false",
		open + "listener 1;plugin dynsec.so":           "listens on []|allow_anonymous = false|left out: listener :1: plugin",
		open + "listener 1;bind_interface lo":          "listens on []",
		open + "listener 1;psk_hint h;psk_file keys":   "listens on []",
		open + "listener 1;use_identity_as_username 1": "listens on []",
		open + "listener 1;certfile crt":               "listens on []|![[listener]]",
		secure + "require_certificate true":            "![[listener]]",
		"listener 1;certfile crt;keyfile key;capath cas;require_certificate 1;use_identity_as_username 1": "![[listener]]|capath",

		each + "password_file pw;listener 1":                          "listens on []|:2: password_file: it stands before",
		open + "listener 1;listener 2;listener_allow_anonymous false": "listens on [:1]",
	} {
		expect(t, conf, wanted)
	}
}

func TestEachListenerKeepsItsOwnRules(t *testing.T) {
	const each, open = "per_listener_settings true;", "allow_anonymous true;"
	for conf, wanted := range map[string]string{
		open + "clientid_prefixes x":                                            `assigned_id_prefix = "auto-";client_id_prefix = "x"`,
		open + "allow_zero_length_clientid false;auto_id_prefix a b":            `require_client_id = true;assigned_id_prefix = "a b"`,
		open + "listener 1;mount_point a/;listener 2":                           `listens on [:2]|address = ":1";mount_point = "a/"`,
		open + "listener 1;use_username_as_clientid 1":                          "user_as_client_id = true|!trust_user_names",
		secure + "require_certificate 1;password_file pw":                       `certificate_user = "none"|"~/pw"|!trust_user_names`,
		secure + "require_certificate 1;use_subject_as_username 1;acl_file acl": `certificate_user = "subject"|allow_denied_will = true|!check_retain_source|!check_source|!wildcards|!%c`,
		open + "acl_file acl2;check_retain_source false":                        `acl_user_wildcards = false|warning: ~/acl2: "user dev-*"|warning: ~/acl2:2: a rule for $share|a / gets nothing|!check_retain`,

		each + "listener 1 ::1;" + open + "listener 2;password_file pw;acl_file acl": `listens on [:2]|allow_anonymous = false;password_file = "~/pw";acl_file = "~/acl"|` +
			`address = "[::1]:1";allow_anonymous = true;password_file = "none";acl_file = "none";trust_user_names = true`,
		each + "listener 1;password_file pw;listener 2;password_file my pw":                              `listens on [:1]|address = ":2";password_file = "~/my pw"`,
		each + "listener 1;" + open + "acl_file acl;listener 2;" + open + "allow_zero_length_clientid 0": `listens on [:1]|address = ":2";acl_file = "none";require_client_id = true`,
		each + "listener 1;plugin p;acl_file acl;listener 2;" + open:                                     `listens on [:2]|!acl_file =`,
	} {
		expect(t, conf, wanted)
	}
}

func TestAQueueHasTheCapsThatWereSetAndNoOthers(t *testing.T) {
	type caps struct {
		messages int
		bytes    int64
	}
	for conf, want := range map[string]caps{
		"persistence true": {}, "max_queued_messages 0": {}, "max_queued_messages 1000": {1000, 0}, "max_queued_bytes 4096": {0, 4096},
		"max_queued_bytes 67108864\nmax_queued_messages 100000": {100_000, 64 << 20},
	} {
		dir := installation(t, conf)
		result, err := Mosquitto(filepath.Join(dir, "mosquitto.conf"))
		check(t, err)
		file := filepath.Join(dir, "weir.toml")
		check(t, os.WriteFile(file, []byte(result.Settings.Changes()), 0o600))
		loaded, err := settings.Load(settings.Sources{File: file})
		check(t, err)
		if got := (caps{loaded.Session.MaxMessages, loaded.Session.MaxBytes}); got != want {
			t.Errorf("%q gives the caps %v, want %v", conf, got, want)
		}
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	want := convert(t, "listener 1;password_file my pw;max_inflight_messages 4")
	for _, conf := range []string{
		"\xff\xfe" + strings.Join(strings.Split("listener 1\r\npassword_file my pw\r\nmax_inflight_messages 4\r\n", ""), "\x00") + "\x00",
		"\ufefflistener 1\r\npassword_file my pw\r\nmax_inflight_messages 4\r\n",
		"listener 1\rpassword_file my pw\rmax_inflight_messages 4",
		"  # caf\xe9;;\tlistener\t1 # plain;password_file   my pw \t;max_inflight_messages 4 # few;",
	} {
		if got := convert(t, conf); got != want {
			t.Errorf("%q gave %s, want %s", conf, got, want)
		}
	}
}

func TestMistakesNameTheirLine(t *testing.T) {
	for conf, want := range map[string]string{
		"\nallow_anonymous yes":                   `:2: allow_anonymous: "yes" is not one of`,
		"allow_anonymous=false":                   ":1: the line does not begin with the name of an option",
		"acl_file":                                ":1: acl_file: needs a value",
		"acl_file acl\nacl_file acl2":             ":2: acl_file: is given twice",
		"acl_file acl\nper_listener_settings 1":   ":2: per_listener_settings: must come before",
		"listener 70000":                          `:1: listener: "70000" is not a number`,
		"persistent_client_expiration 5":          ":1: persistent_client_expiration",
		"include_dir nowhere":                     ":1: include_dir: ",
		"topic a":                                 ":1: topic: must come after a connection",
		"connection a\ntopic a sideways":          `:2: topic: "sideways"`,
		"connection a\ntopic a":                   ":1: connection: needs an address",
		"l\x00i\x00":                              "not a text file in UTF-8",
		"password_file nowhere":                   "auth.password_file: ",
		"connection a\naddress h\ntopic a/#/b in": "bridge[0].forward[0].filter",
	} {
		_, err := Mosquitto(filepath.Join(installation(t, conf), "mosquitto.conf"))
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", conf, err, want)
		}
	}
}
