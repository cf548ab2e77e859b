package browser

import (
	"testing"

	"github.com/weirmq/weir/codec"
)

const markup = `"><img src=x onerror="window.ran=1"><script>window.ran=1</script>`

func (p *page) checkNothingRan() {
	p.t.Helper()
	if evaluate[bool](p, `return "ran" in window || document.querySelector("main img, main script, dialog img, #notice img") !== null`) {
		p.t.Error("text became markup")
	}
}

func TestAnyClientIDIsTextAndCanBeActedOn(t *testing.T) {
	b := serve(t)
	shown := map[string]string{
		markup: markup, ".": ".", "..": "..", "-": "-", "a/b%2F#?&id=c+ d": "a/b%2F#?&id=c+ d",
		"\ufeffpump\u202egnp\u200b": `\u{FEFF}pump\u{202E}gnp\u{200B}`,
	}
	for id := range shown {
		b.connect(persistent(id)).leave()
	}
	p := b.console()
	p.failures = []string{"status of 404"} // a refresh may cross the deletion
	for id, text := range shown {
		p.click("header a", "Sessions")
		p.see("h1", "Sessions")
		p.click("tbody a", text)
		p.seeOnly("h1", text)
		p.click("main button", "Delete")
		p.seeOnly("dialog .name", text)
		p.checkNothingRan()
		p.click("dialog button", "Delete")
		p.see("#notice", "Deleted the session")
		c := b.connect(persistent(id))
		if c.leave(); c.Resumed {
			t.Errorf("%q was not the session deleted", id)
		}
	}
}

func TestTopicsAndPayloadsAreText(t *testing.T) {
	const (
		topic, shownTopic     = "\u2066" + markup, `\u{2066}` + markup
		payload, shownPayload = "\x1b[2J\u202e" + markup, `\u{1B}[2J\u{202E}` + markup
	)
	b := serve(t)
	connect := persistent("pump")
	connect.HasWill, connect.Will = true, codec.Will{Topic: []byte(topic), Payload: []byte(payload)}
	b.connect(connect, topic)
	b.publisher().retain(payload, topic)

	p := b.console()
	p.visit("session", "id", "pump", "topic", topic)
	for _, title := range []string{"Subscriptions", "Will", "Window"} {
		p.seeOnly(card(title)+" .name", shownTopic)
	}
	p.seeOnly(card("Will")+" pre", shownPayload)
	p.see(".findings", "<script>")
	p.checkNothingRan()

	p.visit("retained", "filter", "#")
	p.seeOnly("tbody .name", shownTopic, shownPayload, "publisher")
	p.checkNothingRan()
	p.click("tbody a", shownTopic)
	p.seeOnly("pre", shownPayload)
	p.seeOnly("pre .escape", `\u{1B}`, `\u{202E}`)
	p.seeOnly("title", shownTopic+" · Weir")
	p.checkNothingRan()
}
