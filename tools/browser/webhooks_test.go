package browser

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// endpoint is where a webhook posts.
type endpoint struct {
	// settings is the file that has the webhook.
	settings string
	// status is the answer to all, unless it is 0. Then only a batch with "bad" in it is refused.
	status atomic.Int32
}

func (e *endpoint) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // the broker may have been killed
	if status := e.status.Load(); status != 0 {
		w.WriteHeader(int(status))
	} else if bytes.Contains(body, []byte(`"text":"bad`)) {
		http.Error(w, markup, http.StatusUnprocessableEntity)
	}
}

// serveWebhook has the webhook "archive", which after a failure waits until it is told to retry.
func serveWebhook(t *testing.T) (*broker, *endpoint) {
	t.Helper()
	needBrowser(t)
	dir, end := filepath.Join(t.TempDir(), "data"), &endpoint{settings: filepath.Join(t.TempDir(), "weir.toml")}
	server := httptest.NewServer(end)
	t.Cleanup(server.Close)
	check(t, os.WriteFile(end.settings, fmt.Appendf(nil, `[[webhook]]
name = "archive"
url = %q
topics = ["fleet/#"]
min_backoff = "10m"
max_backoff = "10m"
`, server.URL), 0o600))
	command := weirproc.Serve(binary, dir, "shards=2")
	command.Args = append(command.Args, "--config", end.settings)
	return start(t, command, dir), end
}

func TestAWebhookIsWatchedAndMended(t *testing.T) {
	b, end := serveWebhook(t)
	end.status.Store(http.StatusServiceUnavailable)
	publisher := b.publisher()
	publisher.send("fleet/a", "bad"+markup)
	publisher.send("fleet/b", "good")
	publisher.send("fleet/c", "good")
	p := b.console()
	p.failures = []string{"status of 404"}
	p.see(card("Webhooks"), "failing")
	p.click("header a", "Webhooks")
	p.seeOnly("h1", "Webhooks")
	p.see("tbody", "503")
	p.see("tbody td:nth-child(4) time", " s")
	p.inspect("webhooks")

	end.status.Store(0)
	p.click("tbody a", "archive")
	p.click("main button", "Retry now")
	p.see(card("Messages"), "Set aside1Delivered2")
	p.see(card("Set aside")+" td:nth-child(3)", "window.ran")
	p.inspect("webhook")
	p.click("tbody button", "Show")
	p.seeOnly("dialog pre", "bad"+markup)
	p.checkNothingRan()
	p.inspect("refused")
	p.click("dialog button", "Close")
	end.status.Store(http.StatusOK)
	p.act("main", "Resend", "Resending 1 message.")
	p.see(card("Set aside"), "Nothing is set aside.")

	end.status.Store(http.StatusServiceUnavailable)
	for range 3 {
		publisher.send("fleet/a", "\xff\x00")
	}
	p.click("main button", "Skip")
	p.fill(named("count"), "2"+enterKey)
	p.see("#notice", "Set 2 messages aside.")
	p.see(card("Set aside"), "hex ff 00")
	p.act("main", "Purge", "Purged 2 messages.")

	check(t, os.WriteFile(end.settings, nil, 0o600))
	b.call(http.MethodPost, "/reload", "")
	p.act("main", "Delete", "Deleted the webhook, with 1 message.")
	p.see("main", "No webhook has this name.")
}
