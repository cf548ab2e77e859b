package browser

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
)

func TestATokenIsShownOnce(t *testing.T) {
	b := serve(t)
	p := b.console()
	p.failures = []string{"status of 400", "status of 401"}
	p.click("header a", "Tokens")
	p.fill(named("name"), "a b")
	p.choose("role", "admin")
	p.submit("Add", "problem", "letters, digits")
	p.wantBlamed("name", "a b")
	p.fill(named("name"), "ada@ops")
	p.submit("Add", "ok", "Added ada@ops.")
	p.seeOnly(firstColumn, "ada@ops")
	p.inspect("tokens")
	p.click("main button", "Copy")
	secret := evaluate[string](p, "return getSelection().toString().trim()")
	p.click("main button", "Done")
	if evaluate[bool](p, "return (document.body.textContent + location.href + JSON.stringify(sessionStorage)).includes(arguments[0])", secret) {
		t.Error("the secret is still there")
	}

	p.click("header button", "Log out")
	p.visit("")
	p.logIn(secret)
	p.seeOnly("#caller", "ada@ops admin")
	p.click("header a", "Tokens")
	p.click("tbody button", "Delete")
	p.see("dialog", "you are logged out")
	p.click("dialog button", "Delete")
	p.see(".login [role=alert]", "no longer takes this token")
	p.seeOnly("#caller", "")
}

// The page's own check fails this test for any request that gets a 403.
func TestEachRoleIsOfferedOnlyWhatItMayDo(t *testing.T) {
	b, end := serveWebhook(t)
	connect := persistent("pump")
	connect.HasWill, connect.Will = true, codec.Will{Topic: []byte("will"), Payload: []byte("private")}
	b.connect(connect, "state")
	publisher := b.publisher()
	publisher.retain("private", "state")
	end.status.Store(http.StatusServiceUnavailable)
	publisher.send("fleet/a", "private")
	publisher.send("fleet/b", "private")
	b.call(http.MethodPost, "/bans", `{"user": "thief"}`)
	p := open(t, "http://"+b.Admin)
	p.await(func() error {
		if state := ask[api.Webhook](b, http.MethodGet, "/webhooks/archive", "").State; state != api.WebhookFailing {
			return fmt.Errorf("the webhook is %s", state)
		}
		return nil
	})
	b.call(http.MethodPost, "/webhooks/archive/skip", "")

	for _, role := range []string{"admin", "read", "operate", "publish"} {
		operates, tabs := role == "operate" || role == "admin", "Overview Sessions Groups Retained Webhooks Bans"
		if role == "admin" {
			tabs = "Overview Sessions Groups Retained Webhooks Users Roles Bans Tokens"
		}
		p.visit("")
		p.logIn(ask[api.IssuedToken](b, http.MethodPost, "/tokens", fmt.Sprintf(`{"name": "someone-%s", "role": %[1]q}`, role)).Secret)
		p.seeOnly("#pages a:not([hidden])", strings.Fields(tabs)...)
		for _, view := range []struct {
			address                 []string
			hidden, shown           string
			buttons, operateButtons string
		}{
			{[]string{"session", "id", "pump"}, "of 7 B, is hidden", "private", "Explain", "Kick,Ban,Purge,Delete,Explain,Release"},
			{[]string{"queue", "id", "pump"}, "statehidden", "stateprivate", "", ""},
			{[]string{"value", "topic", "state"}, "of 7 B, is hidden", "private", "", "Download,Delete"},
			{[]string{"retained", "filter", "#"}, "statehidden", "stateprivate", "Filter", "Filter,Delete all"},
			{[]string{"webhook", "name", "archive"}, "has set 1 message aside", "private", "", "Retry now,Skip,Resend,Purge,Show"},
			{[]string{"bans"}, "thief", "thief", "Search", "Ban,Search,Lift"},
		} {
			text, buttons := view.hidden, view.buttons
			if operates {
				text, buttons = view.shown, view.operateButtons
			}
			p.visit(view.address[0], view.address[1:]...)
			p.see("main", text)
			p.seeOnly("main button", strings.FieldsFunc(buttons, func(r rune) bool { return r == ',' })...)
		}
		if role != "admin" {
			for _, name := range []string{"users", "user", "add-user", "import", "roles", "role", "add-role", "tokens"} {
				p.visit(name, "name", "x")
				p.see("main", "yours has the role "+role)
			}
		}
		p.click("header button", "Log out")
	}
}
