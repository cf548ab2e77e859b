package browser

import "testing"

func (p *page) focus(selector, text string) {
	p.t.Helper()
	p.see(selector, text)
	check(p.t, chromium.run(nil, "[...document.querySelectorAll(arguments[0])].find((e) => e.textContent === arguments[1]).focus()", selector, text))
}

func (p *page) wantFocus(text string) {
	p.t.Helper()
	if got := evaluate[string](p, "return document.activeElement.textContent"); got != text {
		p.t.Errorf("the focus is on %.40q, want %q", got, text)
	}
}

func TestTheFocusStaysWithItsRow(t *testing.T) {
	b := serve(t)
	for _, id := range []string{"a", "b", "c"} {
		b.connect(persistent(id), id).leave()
	}
	publisher := b.publisher()
	p := b.console()
	p.focus("tbody a", "c")
	publisher.send("c", "123")
	publisher.send("b", "1")
	p.seeOnly(card("Largest sessions")+" "+firstColumn, "c", "b", "a", "publisher")
	p.wantFocus("c")
	p.press(enterKey)
	p.seeOnly("h1", "c")
}

func TestTheFocusStaysWithItsButton(t *testing.T) {
	b := serve(t)
	pump := b.connect(persistent("pump"))
	p := b.console()
	p.visit("session", "id", "pump")
	p.focus("main button", "Purge")
	pump.leave()
	p.seeOnly("main button", "Ban", "Purge", "Delete", "Explain")
	p.wantFocus("Purge")
}
