package e2e

// A guide is followed as a reader would: its sh blocks go into one shell, and each must print the
// text block behind it. Only its addresses are changed, to free ports of the loopback address.

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
	"github.com/weirmq/weir/tools/manual"
)

type guide struct {
	page string
	// before sets the scene that the page assumes, and after clears it away.
	before, after string
	// terse says that the page leaves out what most commands print.
	terse bool
	// prints, unless it is empty, is the output of after.
	prints string
}

// A guideStep is an sh block of a guide, and the text block that says what it prints. Without
// that block, or if it is unshown, none of its commands may fail.
type guideStep struct {
	commands, prints string
	unshown          bool
}

const commandFailed = "this has failed:"

var (
	guidePort = regexp.MustCompile(`\b([1789]88[345]|8080)\b`)
	guideHost = regexp.MustCompile(` -h (\S+)`)
	// jobNotice is bash's own word on a job that a signal has ended.
	jobNotice = regexp.MustCompile(`(?m)^bash: line \d+: +\d+ (Killed|Terminated) .*\n`)
)

func (g guide) steps(t *testing.T, relocate func(string) string) []guideStep {
	t.Helper()
	steps := []guideStep{{commands: relocate(g.before) + "\n", unshown: true}}
	for _, block := range manual.Blocks(relocate(g.page)) {
		switch last := &steps[len(steps)-1]; {
		case block.Language == "sh":
			steps = append(steps, guideStep{commands: block.Text, unshown: g.terse})
		case block.Language == "text" && len(steps) > 1 && last.prints == "":
			last.prints, last.unshown = block.Text, false
		default:
			t.Fatalf("this block is neither commands nor what they print:\n%s", block.Text)
		}
	}
	if len(steps) == 1 {
		t.Fatal("the page has no commands")
	}
	return append(steps, guideStep{commands: relocate(g.after) + "\n", prints: g.prints, unshown: g.prints == ""})
}

// matches compares all of a step's output. On the page, ... is any text within a line, or alone any lines.
func (s guideStep) matches(output string) bool {
	if s.unshown {
		return !strings.Contains(output, commandFailed)
	}
	pattern := regexp.MustCompile(`(?m)^(\\\.){3}$`).ReplaceAllString(regexp.QuoteMeta(s.prints), "(?s:.*)")
	pattern = strings.ReplaceAll(pattern, `\.\.\.`, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(jobNotice.ReplaceAllString(output, ""))
}

func reservePort(t *testing.T) string {
	t.Helper()
	return strconv.Itoa(freeAddress(t).Port)
}

// relocation returns a function that moves a text's addresses, each port always to the same one.
func relocation(t *testing.T) func(string) string {
	ports := make(map[string]string)
	return func(text string) string {
		for _, host := range guideHost.FindAllStringSubmatch(text, -1) {
			if host[1] != "127.0.0.1" {
				t.Fatalf("the page connects to %s", host[1])
			}
		}
		return guidePort.ReplaceAllStringFunc(strings.ReplaceAll(text, "0.0.0.0:", "127.0.0.1:"), func(port string) string {
			if ports[port] == "" {
				ports[port] = reservePort(t)
			}
			return ports[port]
		})
	}
}

// guideEnvironment moves the default addresses of weir and of Mosquitto's clients.
func guideEnvironment(t *testing.T, relocate func(string) string) []string {
	options := t.TempDir()
	for _, client := range []string{"mosquitto_pub", "mosquitto_sub"} {
		saveFile(t, filepath.Join(options, client), relocate("-h 127.0.0.1\n-p 1883\n"))
	}
	return []string{
		"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH") + ":/usr/sbin", "XDG_CONFIG_HOME=" + options,
		relocate("WEIR_DEFAULT_LISTEN=127.0.0.1:1883"), relocate("WEIR_ADMIN=127.0.0.1:9883"),
	}
}

// follow runs the guide in an empty directory, which it returns.
func (g guide) follow(t *testing.T, programs ...string) (dir string) {
	t.Helper()
	for _, program := range slices.Concat(programs, []string{"bash", "mosquitto_pub", "mosquitto_sub"}) {
		needProgram(t, program)
	}
	const endOfStep = "--- end of step ---\n"
	relocate := relocation(t)
	steps := g.steps(t, relocate)
	var script strings.Builder
	for _, step := range steps {
		if step.prints == "" {
			script.WriteString(`trap 'echo "` + commandFailed + ` $BASH_COMMAND"' ERR; `)
		}
		script.WriteString(step.commands + "trap - ERR; echo " + endOfStep)
	}
	// A file, unlike a pipe, is not waited for if a job outlives the shell.
	transcript, err := os.Create(filepath.Join(t.TempDir(), "transcript"))
	check(t, err)
	defer func() { _ = transcript.Close() }()

	ctx, cancel := context.WithTimeout(t.Context(), weirproc.Patience)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "--norc", "-c", script.String())
	shell.Dir, shell.Stdout, shell.Stderr = t.TempDir(), transcript, transcript
	shell.Env = guideEnvironment(t, relocate)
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
