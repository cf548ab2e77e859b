package e2e

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/tools/internal/wire"
)

func TestCtlShowsWhoHoldsWhat(t *testing.T) {
	t.Parallel()
	b := serve(t, "session.max_messages=3")
	b.subscriber("meter-many", "meters/#", 1).leave()
	b.subscriber("camera", "frames", 1).leave()
	connect := wire.Persistent(codec.V5, "panel")
	connect.HasWill, connect.Will = true, codec.Will{Topic: []byte("presence/panel"), Payload: []byte("down")}
	panel, publisher := b.dial(connect), b.publisher()
	panel.subscribe("alerts", 1)
	publisher.sendSeries(series{"meters/7", 92}, 0, 5)
	publisher.sendSeries(series{"frames", 2042}, 0, 1)
	publisher.send("alerts", "fire", false)
	publisher.send("state", "heated", true)
	panel.expect(codec.PUBLISH)
	publisher.leave()

	version := strings.Fields(b.finish(b.program(binary, "version")).stdout)[1]
	b.ctl("status").prints(`^Weir +`+regexp.QuoteMeta(version)+`, up`, `^Sessions +1 online, 2 offline`, `^Queued +4 messages, 2.3 KiB`, `session_max_messages +2$`)
	b.ctl("status", "--json").prints(`"queued_messages":4,`)
	b.ctl("sessions").prints(`^camera +- +offline \w+ +1 +2.0 KiB +0 +1 +\w+\nmeter-many .* 3 +300 B .*\npanel +- +online +0 +10 B +1`)
	for args, want := range map[string]string{
		"--sort messages": "meter-many camera panel", "--sort id --all": "camera meter-many panel", "--sort messages --all": "meter-many camera panel",
		"--limit 1": "camera", "--state online": "panel", "--client *e*a*": "camera meter-many", "--user nobody": "", "--offline-for 30d": "",
	} {
		if got := strings.Join(b.listed(strings.Fields(args)...), " "); got != want {
			t.Errorf("sessions %s: got %q, want %q", args, got, want)
		}
	}
	if all, page := b.listed("--sort", "offline", "--all"), b.listed("--sort", "offline"); !slices.Equal(all, page) || all[2] != "panel" {
		t.Errorf("by time offline: all are %q, and a page is %q", all, page)
	}
	if o := b.ctl("sessions", "--limit", "1").prints(); !strings.Contains(o.stderr, "1 of 3 sessions") {
		t.Errorf("a list that is cut short says %q", o.stderr)
	}
	b.ctl("session", "meter-many").prints(`^Caps +3 messages`, `^  meters/# +1`, `^  meters/7 +1 +100 B`, `2 +session_max_messages +meters/7$`, `^Last disconnect .*disconnect`,
		`^FULL +session_max_messages`, `^All drops on record\n.*\n.* 2 +session_max_messages$`)
	b.ctl("session", "panel").prints(`^State +online`, `^Will +presence/panel`, `^Will payload +down`, `PUBACK +alerts`)
	b.ctl("why", "meter-many", "meters/7").prints(`\A.*session.max_messages`, `^  problem +.*offline`, `"meters/#" matches`, `^Recent drops`)
	b.ctl("why", "meter-many", "meters/8").prints(`\AThe session exists but`, `No message on\s+"meters/8"`, `^  problem +The queue is full`)
	b.ctl("why", "panel", "other").prints(`\ANo subscription matches "other"`)
	if o := b.ctl("why", "ghost").fails(1, `"ghost"`); !strings.Contains(o.stdout, "There is no session") {
		t.Errorf("no explanation for a missing session: %q", o.stdout)
	}
}

func TestCtlActionsOutliveACrash(t *testing.T) {
	t.Parallel()
	b := serve(t)
	for _, id := range []string{"purged", "deleted", "old-1", "old-2"} {
		b.subscriber(id, "jobs", 1).leave()
	}
	b.publisher().sendSeries(series{"jobs", 96}, 0, 4)
	kicked := b.subscriber("kicked", "other", 1)
	b.ctl("kick", "kicked").prints(`^disconnected kicked$`)
	kicked.expect(codec.DISCONNECT)
	b.ctl("kick", "kicked").fails(1, "kicked")
	b.ctl("purge", "purged").prints(`^purged 4 messages`)
	b.ctl("delete", "deleted", "--dry-run").fails(2, "--dry-run")
	b.ctl("delete", "deleted").prints(`^deleted the session of deleted, with 4 messages \(400 B\)`)
	b.ctl("delete", "--offline-for", "30d").prints(`^deleted 0 sessions`)
	b.ctl("delete", "--offline-for", "1ms", "--client", "").fails(2, "--client is empty")
	eventually(t, "both have been offline for 1 ms", func() bool { return len(b.listed("--offline-for", "1ms", "--client", "old-*")) == 2 })
	b.ctl("delete", "--offline-for", "1ms", "--client", "old-*", "--dry-run").prints(`^old-1\nold-2\nwould delete 2 sessions, with 8 messages`)
	b.ctl("delete", "--offline-for", "1ms", "--client", "old-*").prints(`^deleted 2 sessions`)
	b.ctl("compact").prints(`^compacted the log from .*B to .*B$`)
	b.crash()
	if ids := b.listed("--sort", "id"); !slices.Equal(ids, []string{"kicked", "purged"}) || b.metric("weir_queued_messages") != 0 {
		t.Errorf("after the crash there are %q, with %d messages", ids, b.metric("weir_queued_messages"))
	}
}

func TestCtlWhyNamesTheCommandThatEndsAPubrelLoop(t *testing.T) {
	t.Parallel()
	for _, id := range []string{"lock-7", "-it's a $lock"} {
		b := serve(t)
		device := b.subscriber(id, "door", 2)
		b.ctl("publish", "door", "open", "--qos", "2").prints()
		device.Ack(codec.PUBREC, device.expect(codec.PUBLISH).ID)
		for range 3 {
			device.expect(codec.PUBREL)
			device.Close()
			b.awaitMetric("weir_connections", 0)
			device = b.resume(id)
		}
		device.Close()
		b.awaitMetric("weir_connections", 0)
		b.ctl("session", "--", id).prints(`^PUBREL loop`, `PUBCOMP`)
		advice := regexp.MustCompile(`(?m)^ +run +(weir ctl release .*)$`).FindStringSubmatch(b.ctl("why", "--", id).prints().stdout)
		if advice == nil {
			t.Fatal("why names no command")
		}
		shell := b.program("/bin/sh", "-c", advice[1])
		shell.Env = append(shell.Env, "PATH="+filepath.Dir(binary))
		b.finish(shell).prints(`^released packet id`)
		b.crash()
		device = b.resume(id)
		b.publisher().send("door", "marker", false)
		device.takeText("marker")
	}
}

func TestCtlReleasesAnIncomingID(t *testing.T) {
	t.Parallel()
	b := serve(t)
	reader, device := b.subscriber("reader", "readings", 1), b.dial(wire.Persistent(codec.V5, "device"))
	for _, text := range []string{"before the reboot", "under the same id"} {
		device.Publish(&codec.Publish{Topic: []byte("readings"), Payload: []byte(text), QoS: 2, ID: 9})
		device.expect(codec.PUBREC)
		reader.takeText(text)
		b.ctl("session", "device").prints(`^Awaits PUBREL +9$`)
		b.ctl("release", "device", "9").fails(1, "device")
		b.ctl("release", "device", "9", "--incoming").prints(`^released incoming packet id 9 of device$`)
	}
}

func TestCtlReachesAnyClientIDAndKeepsItText(t *testing.T) {
	t.Parallel()
	b, odd, controls := serve(t), "\u2028\u202e\U000E0041", "\x1b[2J\u009b\x7f\n"
	ids := []string{".", "..", "/", "-", "a/../b?c=d&e#%2F +", "温度計", odd}
	var all strings.Builder
	for _, id := range ids {
		b.subscriber(id, odd, 1).leave()
	}
	all.WriteString(b.ctl("publish", odd, odd+controls, "--qos", "1", "--retain").prints().stdout)
	for _, id := range ids {
		if got := decoded[api.Session](b.ctl("session", id, "--json")); got.ClientID != id {
			t.Errorf("asked for %q and got %q", id, got.ClientID)
		}
	}
	for _, args := range [][]string{
		{"sessions"}, {"session", odd}, {"why", odd, odd}, {"retained", "list"}, {"retained", "get", odd}, {"purge", odd},
		{"delete", "--offline-for", "1ms", "--dry-run"},
	} {
		all.WriteString(b.ctl(args...).prints().stdout + b.ctl(append(args, "--json")...).prints().stdout)
	}
	all.WriteString(b.ctl("kick", odd+controls).fails(1, "").stderr)
	if strings.ContainsAny(all.String(), "\x1b\u009b\u202e\x7f\U000E0041") {
		t.Errorf("the output is not plain text: %q", all.String())
	}
}

func TestCtlCompletes(t *testing.T) {
	t.Parallel()
	b := serve(t)
	for _, id := range []string{"pump-1", "pump-2", "pump $x", "valve"} {
		b.subscriber(id, "jobs", 1)
	}
	b.publisher().send("site/a/state", "on", true)
	for words, want := range map[string]string{
		"ctl why pu": "pump-1\npump-2\n", "ctl trace --client v": "valve\n", "ctl why valve ": "", "ctl retained get site/": "site/a/state\n",
		"ctl sessions --sort ": "bytes\nmessages\noldest\noffline\nid\n", "ctl --token wrong kick ": "",
	} {
		o := b.finish(b.program(binary, append([]string{"__complete"}, strings.Split(words, " ")...)...))
		if o.prints().stdout != want+":4\n" {
			t.Errorf("%q is completed by %q, want %q", words, o.stdout, want)
		}
	}
	for _, shell := range []string{"bash", "zsh", "fish"} {
		command := exec.Command(binary, "completion", shell)
		if script := outputOf(t, command); !strings.Contains(script, shell+" completion") || !strings.Contains(script, "__complete") {
			t.Errorf("the script for %s starts %.80q", shell, script)
		}
	}
}
