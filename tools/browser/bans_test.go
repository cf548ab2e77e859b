package browser

import (
	"testing"

	"github.com/weirmq/weir/codec"
)

func TestBans(t *testing.T) {
	b := serve(t)
	pump := b.connect(persistent("pump"))
	p := b.console()
	p.failures = []string{"status of 400", "status of 409"}
	p.visit("session", "id", "pump")
	p.see(".badge", "online")
	p.click("main button", "Ban")
	p.choose("kind", "address")
	p.wantValue("address", "127.0.0.1")
	p.choose("kind", "client_id")
	p.fill(named("note"), markup)
	p.fill(named("for"), "soon")
	p.submit("Ban", "problem", `for: "soon"`)
	p.wantBlamed("for", "soon")
	p.inspect("ban")
	p.fill(named("for"), "12h"+enterKey)
	p.see("#notice", "Banned pump, and closed 1 connection.")
	pump.expect(codec.DISCONNECT)
	if b.admits(persistent("pump")) {
		t.Error("the ban does not hold")
	}

	p.click("header a", "Bans")
	p.choose("kind", "address")
	p.fill(named("address"), "192.0.2.7/24")
	p.submit("Ban", "problem", "write 192.0.2.0/24")
	p.wantBlamed("address", "192.0.2.7/24")
	p.fill(named("address"), "192.0.2.0/24")
	p.submit("Ban", "ok", "Banned 192.0.2.0/24")
	p.seeOnly(firstColumn, "192.0.2.0/24", "pump")
	p.see("tbody", "in 11 h"+markup)
	p.checkNothingRan()
	p.inspect("bans")
	p.fill("#address", "192.0.2.9"+enterKey)
	p.seeOnly(firstColumn, "192.0.2.0/24")
	p.visit("bans", "client_id", "pump")
	p.seeOnly(firstColumn, "pump")
	p.act("tbody", "Lift", "Lifted the ban.")
	if !b.admits(persistent("pump")) {
		t.Error("the ban still holds")
	}

	p.click("header a", "Users")
	p.see("main .problem", "set auth.users = true")
}
