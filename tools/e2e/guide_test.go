package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// A guideStep is an sh block of a guide, and the text block that says what it prints.
type guideStep struct{ commands, prints string }

var (
	fencedBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	guidePort   = regexp.MustCompile(`\b(1883|9883|8080)\b`)
	// jobNotice is bash's own word on a job that a signal has ended.
	jobNotice = regexp.MustCompile(`(?m)^bash: line \d+: +\d+ (Killed|Terminated) .*\n`)
)

func guideSteps(t *testing.T, page string) (steps []guideStep) {
	t.Helper()
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		switch last := len(steps) - 1; {
		case block[1] == "sh":
			steps = append(steps, guideStep{commands: block[2]})
		case block[1] == "text" && last >= 0 && steps[last].prints == "":
			steps[last].prints = block[2]
		default:
			t.Fatalf("this block is neither commands nor what they print:\n%s", block[0])
		}
	}
	return steps
}

// matches compares all of a step's output. On the page, ... is any text within a line.
func (s guideStep) matches(output string) bool {
	pattern := strings.ReplaceAll(regexp.QuoteMeta(s.prints), `\.\.\.`, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(jobNotice.ReplaceAllString(output, ""))
}

// reservePort holds a free port of the loopback address until the test ends.
func reservePort(t *testing.T) string {
	t.Helper()
	port, err := weirproc.ReservePort()
	check(t, err)
	t.Cleanup(port.Release)
	return strconv.Itoa(port.Number)
}

// followGuide runs a page's steps in one shell, in an empty directory that it returns. It changes only their ports.
func followGuide(t *testing.T, page string) (dir string) {
	t.Helper()
	const endOfStep = "--- end of step ---\n"
	ports := map[string]string{"1883": reservePort(t), "9883": reservePort(t), "8080": reservePort(t)}
	steps := guideSteps(t, guidePort.ReplaceAllStringFunc(page, func(port string) string { return ports[port] }))
	var script strings.Builder
	for _, step := range steps {
		script.WriteString(step.commands + "echo " + endOfStep)
	}
	// A file, unlike a pipe, is not waited for if a job outlives the shell.
	transcript, err := os.Create(filepath.Join(t.TempDir(), "transcript"))
	check(t, err)
	defer func() { _ = transcript.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), weirproc.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "--norc", "-c", script.String())
	shell.Dir, shell.Stdout, shell.Stderr = t.TempDir(), transcript, transcript
	shell.Env = []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "WEIR_ADMIN=127.0.0.1:" + ports["9883"]}
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	check(t, shell.Start())
	ended := shell.Wait()
	if shell.Cancel() == nil && ended == nil {
		t.Error("the guide leaves a process running")
	}

	printed, err := os.ReadFile(transcript.Name())
	check(t, err)
	outputs := strings.Split(string(printed), endOfStep)
	for i, step := range steps {
		if i == len(outputs)-1 {
			t.Errorf("the shell ended with %v in\n%s\nwhich had printed\n%s", ended, step.commands, outputs[i])
			break
		}
		if !step.matches(outputs[i]) {
			t.Errorf("%s\nprints\n%s\nand the page says\n%s", step.commands, outputs[i], step.prints)
		}
	}
	if t.Failed() {
		log, _ := os.ReadFile(filepath.Join(shell.Dir, "weir.log")) // there may be none
		t.Fatalf("weir wrote:\n%s", log[max(0, len(log)-4000):])
	}
	return shell.Dir
}

func TestTheFleetGuideRunsAsWritten(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"bash", "mosquitto_pub", "mosquitto_sub", "python3", "curl", "openssl"} {
		if _, err := exec.LookPath(program); err != nil {
			unavailable(t, program+" is not installed; .ci/run installs what the guide needs")
		}
	}
	page, err := os.ReadFile("../../docs/fleet.md")
	check(t, err)
	dir := followGuide(t, string(page))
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
