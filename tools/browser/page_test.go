package browser

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// WebDriver's names for keys.
const (
	tabKey    = "\ue004"
	enterKey  = "\ue007"
	escapeKey = "\ue00c"
)

// page is the console in the browser. When its test ends, it must have logged no error
// and asked nothing of another origin.
type page struct {
	t      *testing.T
	origin string
	// failures are parts of the messages for the requests that the test makes fail.
	failures []string
}

func open(t *testing.T, origin string) *page {
	t.Helper()
	p := &page{t: t, origin: origin}
	p.emulate("light", 1280, 900)
	p.navigate(origin + "/")
	t.Cleanup(func() {
		// A later broker may get the same port. Until the page has gone, it polls with its token.
		check(t, chromium.run(nil, `addEventListener("pagehide", () => sessionStorage.clear())`))
		p.navigate("about:blank")
		p.checkErrors()
		p.checkRequests()
	})
	return p
}

func (b *broker) console() *page {
	b.t.Helper()
	p := open(b.t, "http://"+b.Admin)
	p.logIn(b.token)
	return p
}

func (p *page) logIn(token string) {
	p.t.Helper()
	p.fill("#token", token+enterKey)
	p.see("h1", "Overview")
}

func (p *page) navigate(address string) {
	p.t.Helper()
	check(p.t, chromium.call(http.MethodPost, "/url", object{"url": address}, nil))
}

// visit goes to a page of the console, with parameters as names and values in turn.
func (p *page) visit(name string, parameters ...string) {
	p.t.Helper()
	query := make(url.Values)
	for pair := range slices.Chunk(parameters, 2) {
		query.Set(pair[0], pair[1])
	}
	p.navigate(p.origin + "/#/" + name + "?" + query.Encode())
}

func (p *page) emulate(scheme string, width, height int) {
	p.t.Helper()
	check(p.t, chromium.devTools("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": scheme}}}))
	check(p.t, chromium.devTools("Emulation.setDeviceMetricsOverride", object{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}))
}

// await polls until try succeeds.
func (p *page) await(try func() error) {
	p.t.Helper()
	deadline := time.Now().Add(weirproc.Patience)
	for err := try(); err != nil; err = try() {
		if time.Now().After(deadline) {
			p.t.Fatalf("%v; the page says:\n%s", err, evaluate[string](p, "return document.body.innerText"))
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func evaluate[T any](p *page, script string, arguments ...string) (result T) {
	p.t.Helper()
	check(p.t, chromium.run(&result, script, arguments...))
	return result
}

// awaitTexts waits until the texts of the elements that a selector finds are as wanted.
func (p *page) awaitTexts(selector, wanted string, holds func([]string) bool) {
	p.t.Helper()
	p.await(func() error {
		texts := evaluate[[]string](p, "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector)
		if !holds(texts) {
			return fmt.Errorf("%s is %q, want %s", selector, texts, wanted)
		}
		return nil
	})
}

// see waits until one of the elements has this in its text.
func (p *page) see(selector, part string) {
	p.t.Helper()
	p.awaitTexts(selector, fmt.Sprintf("one with %q", part), func(texts []string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(text, part) })
	})
}

// seeOnly waits until the elements have exactly these texts.
func (p *page) seeOnly(selector string, want ...string) {
	p.t.Helper()
	p.awaitTexts(selector, fmt.Sprintf("%q", want), func(texts []string) bool { return slices.Equal(texts, want) })
}

// onElement sends a command to the first element that has the text, or any if that is empty.
func (p *page) onElement(selector, text, command string, parameters object) {
	p.t.Helper()
	p.await(func() error {
		var reference map[string]string
		check(p.t, chromium.run(&reference, `const [selector, text] = arguments;
			return [...document.querySelectorAll(selector)].find((e) => !text || e.textContent === text)`, selector, text))
		for _, id := range reference {
			return chromium.call(http.MethodPost, "/element/"+id+command, parameters, nil)
		}
		return fmt.Errorf("there is no %s with the text %q", selector, text)
	})
}

func (p *page) click(selector, text string) {
	p.t.Helper()
	p.onElement(selector, text, "/click", object{})
}

func (p *page) fill(selector, keys string) {
	p.t.Helper()
	p.onElement(selector, "", "/clear", object{})
	p.onElement(selector, "", "/value", object{"text": keys})
}

// press presses keys wherever the focus is.
func (p *page) press(keys ...string) {
	p.t.Helper()
	var actions []object
	for _, key := range keys {
		actions = append(actions, object{"type": "keyDown", "value": key}, object{"type": "keyUp", "value": key})
	}
	check(p.t, chromium.call(http.MethodPost, "/actions", object{"actions": []object{{"type": "key", "id": "keyboard", "actions": actions}}}, nil))
}

// act presses a button in a part of the page, confirms, and waits for the notice.
func (p *page) act(within, verb, notice string) {
	p.t.Helper()
	p.click(within+" button", verb)
	p.click("dialog button", verb)
	p.see("#notice", notice)
}

// named selects a form's control by its name.
func named(name string) string { return fmt.Sprintf(".change [name=%q]", name) }

func (p *page) choose(name, value string) {
	p.t.Helper()
	p.click(fmt.Sprintf("%s [value=%q]", named(name), value), "")
}

// submit presses a form's button, and waits for a message of some level beside it.
func (p *page) submit(verb, level, message string) {
	p.t.Helper()
	p.click(".change button", verb)
	p.see(".change .message."+level, message)
}

func (p *page) wantValue(name, want string) {
	p.t.Helper()
	if got := evaluate[string](p, "return document.querySelector(arguments[0]).value", named(name)); got != want {
		p.t.Errorf("the field %s has %q, want %q", name, got, want)
	}
}

// wantBlamed checks that a field is marked as wrong, has the focus, and has kept its text.
func (p *page) wantBlamed(name, value string) {
	p.t.Helper()
	p.seeOnly(named(name)+"[aria-invalid]:focus", "")
	p.wantValue(name, value)
}

// card selects a card by its title.
func card(title string) string { return fmt.Sprintf("section[aria-label=%q]", title) }

func (p *page) checkErrors() {
	entries, err := chromium.takeLog("browser")
	check(p.t, err)
	for _, entry := range entries {
		expected := entry.Source == "network" && slices.ContainsFunc(p.failures, func(part string) bool { return strings.Contains(entry.Message, part) })
		if !expected && (entry.Level == "SEVERE" || entry.Level == "WARNING") {
			p.t.Errorf("the browser logged: %s", entry.Message)
		}
	}
}

func (p *page) checkRequests() {
	entries, err := chromium.takeLog("performance")
	check(p.t, err)
	requests := 0
	for _, entry := range entries {
		var event struct {
			Message struct {
				Method string
				Params struct {
					DocumentURL string
					Request     struct{ URL string }
				}
			}
		}
		check(p.t, json.Unmarshal([]byte(entry.Message), &event))
		sent := event.Message.Params
		if event.Message.Method != "Network.requestWillBeSent" || strings.HasPrefix(sent.DocumentURL, "chrome") { // its start page
			continue
		}
		if requests++; !strings.HasPrefix(strings.TrimPrefix(sent.Request.URL, "blob:"), p.origin+"/") {
			p.t.Errorf("a request left the origin: %s", sent.Request.URL)
		}
	}
	if requests == 0 {
		p.t.Error("the browser reported no request at all")
	}
}
