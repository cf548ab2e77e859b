package browser

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// object is a JSON object of the WebDriver protocol.
type object = map[string]any

// driver is chromedriver with one browser.
type driver struct {
	cmd *exec.Cmd
	url string
}

func browserFlags(dir string) []string {
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-dev-shm-usage", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", // the browser ends when the pipe does
		"--user-data-dir=" + dir,
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // it does not start as root otherwise
	}
	return flags
}

func startDriver(chromedriver, chromium, dir string) (*driver, error) {
	d := &driver{cmd: exec.Command(chromedriver, "--port=0")}
	d.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	output, err := d.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := d.cmd.Start(); err != nil {
		return nil, err
	}
	if err := d.openSession(output, chromium, dir); err != nil {
		d.kill()
		return nil, err
	}
	return d, nil
}

func (d *driver) openSession(output io.Reader, chromium, dir string) error {
	hang := time.AfterFunc(weirproc.Patience, func() { _ = d.cmd.Process.Kill() })
	started := regexp.MustCompile(`started successfully on port (\d+)`)
	for lines := bufio.NewScanner(output); d.url == "" && lines.Scan(); {
		if match := started.FindStringSubmatch(lines.Text()); match != nil {
			d.url = "http://127.0.0.1:" + match[1] + "/session"
		}
	}
	if hang.Stop(); d.url == "" {
		return errors.New("chromedriver named no port")
	}
	go func() { _, _ = io.Copy(io.Discard, output) }()
	var session struct{ SessionID string }
	err := d.call(http.MethodPost, "", object{"capabilities": object{"alwaysMatch": object{
		"goog:chromeOptions": object{"binary": chromium, "args": browserFlags(dir)},
		"goog:loggingPrefs":  object{"browser": "ALL", "performance": "ALL"},
	}}}, &session)
	d.url += "/" + session.SessionID
	return err
}

func (d *driver) stop() {
	_ = d.call(http.MethodDelete, "", nil, nil) // kill ends what this does not
	d.kill()
}

func (d *driver) kill() {
	_ = syscall.Kill(-d.cmd.Process.Pid, syscall.SIGKILL) // its own group, which may have ended
	_ = d.cmd.Wait()
}

// call sends a command, and decodes its value into result unless that is nil.
func (d *driver) call(method, path string, parameters object, result any) error {
	var body bytes.Buffer
	if parameters != nil {
		if err := json.NewEncoder(&body).Encode(parameters); err != nil {
			return err
		}
	}
	request, err := http.NewRequest(method, d.url+path, &body)
	if err != nil {
		return err
	}
	response, err := (&http.Client{Timeout: 2 * weirproc.Patience}).Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	var answer struct{ Value json.RawMessage }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return err
	}
	if response.StatusCode != http.StatusOK {
		var failure struct{ Message string }
		_ = json.Unmarshal(answer.Value, &failure) // the status says enough
		return fmt.Errorf("%s %s: %s: %s", method, path, response.Status, failure.Message)
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(answer.Value, result)
}

// run runs the body of a function in the page.
func (d *driver) run(result any, script string, arguments ...string) error {
	return d.call(http.MethodPost, "/execute/sync", object{"script": script, "args": append([]string{}, arguments...)}, result)
}

// devTools sends a command of Chromium's own protocol.
func (d *driver) devTools(command string, parameters object) error {
	return d.call(http.MethodPost, "/goog/cdp/execute", object{"cmd": command, "params": parameters}, nil)
}

type logEntry struct{ Level, Source, Message string }

// takeLog returns what a log has gained since the last call.
func (d *driver) takeLog(kind string) (entries []logEntry, err error) {
	err = d.call(http.MethodPost, "/se/log", object{"type": kind}, &entries)
	return entries, err
}
