package browser

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page in this `directory`")

// looks measures the page: the lightness of its background, the least contrast of any
// text by WCAG's formula, and how far it reaches beyond the window.
const looks = `
	const lightness = (colour) => {
		const [r, g, b] = colour.match(/[\d.]+/g).map((v) => v / 255).map((v) => v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4);
		return 0.2126 * r + 0.7152 * g + 0.0722 * b;
	};
	const behind = (e) => {
		const colour = getComputedStyle(e).backgroundColor;
		return colour === "rgba(0, 0, 0, 0)" ? behind(e.parentElement) : lightness(colour);
	};
	const contrasts = [...document.querySelectorAll("body *")].filter((e) => e.innerText).map((e) => {
		const pair = [lightness(getComputedStyle(e).color) + 0.05, behind(e) + 0.05];
		return Math.max(...pair) / Math.min(...pair);
	});
	return {background: behind(document.body), contrast: Math.min(...contrasts), overflow: document.documentElement.scrollWidth - innerWidth};`

// inspect looks at the page in light, in dark and in a narrow window.
func (p *page) inspect(name string) {
	p.t.Helper()
	for _, window := range []struct {
		name, scheme string
		width        int
	}{{"light", "light", 1280}, {"dark", "dark", 1280}, {"narrow", "light", 360}} {
		p.emulate(window.scheme, window.width, 600)
		got := evaluate[struct{ Background, Contrast, Overflow float64 }](p, looks)
		if (got.Background < 0.5) != (window.scheme == "dark") || got.Contrast < 4.5 || got.Overflow > 0 {
			p.t.Errorf("%s, %s: %+v", name, window.name, got)
		}
		if *screenshots != "" {
			p.emulate(window.scheme, window.width, evaluate[int](p, "return document.documentElement.scrollHeight"))
			var picture []byte
			check(p.t, chromium.call(http.MethodGet, "/screenshot", nil, &picture))
			check(p.t, os.MkdirAll(*screenshots, 0o755))
			check(p.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+window.name+".png"), picture, 0o644))
		}
	}
	p.emulate("light", 1280, 900)
}

// plotted says whether a chart's first series has a line, within the plot, and a value
// above 0.
const plotted = `
	const chart = document.querySelector(arguments[0]);
	const lines = [...chart.querySelectorAll(".series-0 .line")].map((line) => line.getBBox());
	return lines.some((box) => box.width > 0) && lines.every((box) => box.x > 0 && box.y > 0) &&
		parseFloat(chart.querySelector(".legend b").textContent) > 0;`

func TestPages(t *testing.T) {
	limit, length := 20, time.Duration(0)
	if *screenshots != "" {
		limit, length = 15_000, 60*time.Second
	}
	b := serve(t, fmt.Sprint("session.max_messages=", limit))
	f := newFleet(b)
	p := open(t, "http://"+b.Admin)
	p.see("h1", "Log in")
	p.inspect("login")
	p.logIn(b.token)
	for end := time.Now().Add(length); time.Now().Before(end); {
		f.tick()
	}
	for _, title := range []string{"Messages", "Connections", "Backlog", "Drops", "Sync time", "Memory and disk"} {
		p.await(func() error {
			if f.tick(); !evaluate[bool](p, plotted, card(title)) {
				return errors.New(title + " has no line")
			}
			return nil
		})
	}
	p.see(card("Drops"), "session_max_messages")
	p.inspect("overview")

	for _, view := range []struct {
		name, text string
		parameters []string
	}{
		{"sessions", "meter-0007", nil},
		{"session", "Head of the queue", []string{"id", "billing-export", "topic", meterTopic(1, "flow")}},
		{"retained", "firmware", []string{"filter", "harbour/#"}},
		{"value", "Payload", []string{"topic", meterTopic(0, "status")}},
	} {
		p.visit(view.name, view.parameters...)
		p.see("main", view.text)
		p.inspect(view.name)
	}
	p.click("main button", "Delete")
	p.see("dialog", "Delete this retained value?")
	p.inspect("dialog")
}
