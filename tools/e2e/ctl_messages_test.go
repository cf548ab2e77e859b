package e2e

import (
	"bufio"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
)

func TestCtlPublishesAndManagesRetainedValues(t *testing.T) {
	t.Parallel()
	b := serve(t, "retained.topics=site/#")
	reader := b.subscriber("reader", "site/state", 1)
	b.ctl("publish", "site/state", "{\n  \"on\": true\n}", "--retain", "--qos", "1").prints(`^published 16 B to site/state$`)
	reader.takeText("{\n  \"on\": true\n}")
	b.ctl("publish", "elsewhere", "x", "--retain").prints(`no subscription matched; not retained`)
	blob := string(series{"blob", 300}.message(1).Payload)
	piped := b.program(binary, "ctl", "publish", "site/blob", "--retain", "--file", "-")
	piped.Stdin = strings.NewReader(blob)
	b.finish(piped).prints(`^published 300 B`)

	b.ctl("retained", "list", "site/#").prints(`^site/blob +0 +300 B +\(hex\) 00 00 00 01 .*\.\.\.$`, `^site/state +1 +16 B +\{\\n  "on"`)
	b.ctl("retained", "get", "site/state").prints(`^    "on": true$`)
	b.ctl("retained", "get", "site/blob").prints(`^  00000000  00 00 00 01`)
	if got := b.ctl("retained", "get", "site/blob", "--raw").prints().stdout; got != blob {
		t.Errorf("--raw wrote %q", got)
	}
	b.ctl("retained", "delete", "site/blob").prints(`^deleted`)
	b.crash()
	b.ctl("retained", "get", "site/blob").fails(1, "site/blob")
	b.ctl("retained", "list", "site/blob").prints(`^no retained values$`)
}

func TestCtlListsRetainedValuesAcrossPages(t *testing.T) {
	t.Parallel()
	b := serve(t)
	publisher := b.publisher()
	for i := range 2100 {
		publisher.Publish(&codec.Publish{Topic: fmt.Appendf(nil, "t/%04d", i), Payload: []byte("v"), Retain: true})
	}
	publisher.send("marker", "", false)
	b.awaitMetric("weir_retained_messages", 2100)
	for flag, want := range map[string]int{"--all": 2100, "--limit=1001": 1001} {
		values := decoded[struct{ Values []struct{ Topic string } }](b.ctl("retained", "list", "t/+", flag, "--json")).Values
		if len(values) != want || values[want-1].Topic != fmt.Sprintf("t/%04d", want-1) {
			t.Errorf("%s gives %d values", flag, len(values))
		}
	}
}

func TestCtlTraces(t *testing.T) {
	t.Parallel()
	b := serve(t)
	b.ctl("trace", "--filter", "#", "--for", "10ms").prints(`started`, `ended`)
	start := func(args ...string) (await func(pattern string), wait func() error) {
		command := b.program(binary, append([]string{"ctl", "trace"}, args...)...)
		out, err := command.StdoutPipe()
		check(t, err)
		check(t, command.Start())
		lines := bufio.NewScanner(out)
		await = func(pattern string) {
			t.Helper()
			for lines.Scan() {
				if t.Log(lines.Text()); regexp.MustCompile(pattern).MatchString(lines.Text()) {
					return
				}
			}
			t.Fatalf("the trace has no %s", pattern)
		}
		await("started")
		return await, command.Wait
	}
	text, waitText := start("--client", "lamp")
	lines, waitLines := start("--filter", "lamps/+", "--json")
	lamp := b.subscriber("lamp", "lamps/1", 1)
	b.publisher().send("lamps/1", "on\u202e", false)
	lamp.take()
	lamp.leave()
	text(`connected +lamp`)
	text(`sent +lamp +PUBLISH +lamps/1 +id=\d+ +qos=1 +5 B: on\\u202e$`)
	text(`disconnected +lamp`)
	lines(`^\{.*"kind":"sent".*"text":"on\\u202e".*\}$`)
	b.kill()
	if waitText() == nil || waitLines() == nil {
		t.Error("a trace that was cut short succeeded")
	}
}

func TestCtlTraceIsJSONLines(t *testing.T) {
	t.Parallel()
	var kinds []string
	for line := range strings.Lines(serve(t).ctl("trace", "--client", "x", "--for", "10ms", "--json").prints().stdout) {
		kinds = append(kinds, weirproc.ParseEntry(line)["kind"])
	}
	if strings.Join(kinds, " ") != "started ended" {
		t.Errorf("got %q", kinds)
	}
}
