package e2e

// tools/packaging runs the README's first example and the recipes of the guide to deploying.

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/weirmq/weir/tools/manual"
)

const (
	inBackground = " 2>> weir.log & broker=$!\nweir ctl ready --wait"
	stopBroker   = "kill $broker; wait"
)

// backgrounded is for a page whose reader gives weir serve a terminal of its own.
func backgrounded(page string) string {
	return regexp.MustCompile(`(?m)^weir serve .*$`).ReplaceAllStringFunc(page, func(line string) string { return line + inBackground })
}

func TestGuideToALANInTheREADMERuns(t *testing.T) {
	t.Parallel()
	page := strings.NewReplacer("bin/weir passwd", "echo secret | weir passwd", "bin/", "", "192.168.1.10", "127.0.0.1").
		Replace(manual.Section(t, "README.md", "On a LAN, with a password"))
	guide{
		page: backgrounded(page), terse: true,
		after:  "weir ctl retained get hello --raw; echo; mosquitto_pub -t hello -m anonymous; " + stopBroker,
		prints: "world\n... not authorised.\n...\n",
	}.follow(t)
}

func TestGuideForBeginnersRuns(t *testing.T) {
	t.Parallel()
	guide{page: manual.Read(t, "docs/start/tutorial.md")}.follow(t)
}

func TestGuideToSecuringRuns(t *testing.T) {
	t.Parallel()
	guide{page: manual.Read(t, "docs/guides/secure.md")}.follow(t, "openssl")
}

func TestGuideToBridgingRuns(t *testing.T) {
	t.Parallel()
	guide{page: manual.Read(t, "docs/guides/bridge.md")}.follow(t)
}

func TestGuideToAClusterRuns(t *testing.T) {
	t.Parallel()
	guide{page: manual.Section(t, "docs/guides/cluster.md", "Try it on one machine")}.follow(t)
}

func TestGuideToMigratingRuns(t *testing.T) {
	t.Parallel()
	guide{
		page: backgrounded(strings.ReplaceAll(manual.Read(t, "docs/guides/migrate.md"), "/etc/mosquitto/", "./")), terse: true,
		before: `echo secret | weir passwd users ann
printf '%s\n' "user $(id -un)" 'listener 1883 127.0.0.1' 'password_file users' 'persistence true' > mosquitto.conf
mosquitto -c mosquitto.conf 2> mosquitto.log & mosquitto=$!
systemctl() { kill $mosquitto; wait $mosquitto; }
until mosquitto_sub -u ann -P secret -i pump -c -q 1 -t valve -E; do sleep 0.05; done
mosquitto_pub -u ann -P secret -q 1 -t valve -m open`,
		after:  "mosquitto_sub -u ann -P secret -i pump -c -q 1 -t valve -C 1; " + stopBroker,
		prints: "open\n",
	}.follow(t, "mosquitto")
}

func TestGuideToOperatingRuns(t *testing.T) {
	t.Parallel()
	guide{
		page: manual.Read(t, "docs/guides/operate.md"), terse: true,
		before: `echo 'session.max_messages = 1' > weir.toml
weir serve --config weir.toml` + inBackground + `
mosquitto_sub -i meter-7 -c -q 1 -t 'meters/7/#' -E
mosquitto_sub -i camera-2 -c -q 1 -t '#' -E
for n in 1 2 3; do weir ctl publish meters/7/config $n --qos 1; done`,
		after:  stopBroker + "; weir store verify --data restored",
		prints: "...\nholds: 1 session, 1 subscription, 1 queued, ...\nholds: ... 2 bans, 0 tokens\nthe log is sound\n",
	}.follow(t, "tar", "sha256sum")
}

func TestGuideToAFleetRuns(t *testing.T) {
	t.Parallel()
	dir := guide{page: manual.Read(t, "docs/guides/fleet.md")}.follow(t, "python3", "curl", "openssl")
	read := func(name string) string {
		content, err := os.ReadFile(filepath.Join(dir, name))
		check(t, err)
		return string(content)
	}

	// The broker has started twice, and the second time found the readings that it had acknowledged.
	if log := read("weir.log"); strings.Count(log, "msg=ready") != 2 || !strings.Contains(log, " queued=100 ") {
		t.Errorf("the broker has not recovered a queue:\n%s", log)
	}
	// No publisher has printed an error, so each reading was acknowledged. All must have come, in order, and nothing else.
	var got, want strings.Builder
	seen := make(map[string]bool)
	for line := range strings.Lines(read("readings.log")) {
		if _, message, _ := strings.Cut(line, " "); !seen[line] {
			got.WriteString(message)
		}
		seen[line] = true
	}
	for n := range 200 {
		fmt.Fprintf(&want, "dev-%d fleet/dev-%[1]d/telemetry {\"temp\":21.5}\n", n+1)
	}
	if got.String() != want.String() {
		t.Errorf("the endpoint got:\n%s", &got)
	}
}
