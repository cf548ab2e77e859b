package browser

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/api"
)

const deviceRole = `{"rules": [{"access": "readwrite", "filter": "fleet/%u/#"}]}`

func serveUsers(t *testing.T) *broker {
	t.Helper()
	b := serve(t, "auth.users=true")
	b.call(http.MethodPut, "/roles/device", deviceRole)
	return b
}

func TestAUserFromAddingToDeleting(t *testing.T) {
	b := serveUsers(t)
	b.call(http.MethodPut, "/roles/updater", `{"rules": []}`)
	p := b.console()
	p.failures = []string{"status of 400", "status of 404", "status of 409"}
	p.click("header a", "Users")
	p.see("main", "No user is stored yet.")
	p.click("main a", "Add a user")
	p.fill(named("name"), "pump")
	p.fill(named("password"), "sécret")
	p.fill(named("client_id"), "%c")
	p.click(named("roles")+"[value=device]", "")
	p.submit("Add", "problem", "not %c")
	p.wantBlamed("client_id", "%c")
	p.inspect("add-user")
	p.fill(named("client_id"), "%u-*")
	p.submit("Add", "ok", "Added pump.")
	p.wantValue("password", "")
	p.fill(named("name"), "pump")
	p.fill(named("password"), "another")
	p.submit("Add", "problem", "has this name already")
	if b.admits(login("valve", "pump", "sécret")) {
		t.Error("the user is not bound")
	}

	pump := b.connect(login("pump-1", "pump", "sécret"))
	p.visit("session", "id", "pump-1")
	p.click(card("Session")+" a", "pump")
	p.seeOnly(card("User")+" dd", "device", "%u-*", "set")
	p.fill(named("client_id"), "%u*")
	p.inspect("user")
	p.act("main", "Disable", "Disabled the user, and closed 1 connection.")
	pump.expect(codec.DISCONNECT)
	p.click("main button", "Enable")
	p.see(".badge", "enabled")
	p.wantValue("client_id", "%u*") // through those refreshes

	b.call(http.MethodPut, "/users/pump", `{"roles": ["updater"]}`)
	p.choose("login", "password")
	p.fill(named("password"), "newer")
	p.submit("Save", "ok", "Saved the user.")
	p.seeOnly(card("User")+" dd", "updater", "%u*", "set")
	if b.admits(login("pump-1", "pump", "sécret")) || !b.admits(login("pump2", "pump", "newer")) {
		t.Error("the password has not changed")
	}
	p.click(named("roles")+"[value=device]", "")
	p.choose("login", "none")
	p.click(".change button", "Save")
	p.seeOnly(card("User")+" dd", "none", "%u*", "none")

	p.act("main", "Kick", "Closed 0 connections.")
	p.act("main", "Delete sessions", "Deleted 2 sessions")
	p.act("main", "Delete", "Deleted the user.")
	p.see("main", "No stored user has this name.")
	p.seeOnly(".change")
}

func TestUsersAreImportedAndFound(t *testing.T) {
	b, file := serveUsers(t), filepath.Join(t.TempDir(), "passwords")
	passwd := exec.Command(binary, "passwd", file, "model")
	passwd.Stdin = strings.NewReader("secret\n")
	if output, err := passwd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	line, err := os.ReadFile(file)
	check(t, err)
	hash := strings.TrimPrefix(strings.TrimSpace(string(line)), "model")
	check(t, os.WriteFile(file, []byte("\ufeff# meters\r\n\r\n"+strings.Join(numbered("meter-%02d", 0, 60), hash+"\r\n")+hash), 0o600))

	p := b.console()
	p.failures = []string{"status of 400", "status of 409"}
	p.visit("import")
	p.onElement(named("file"), "", "/value", object{"text": file})
	p.click(named("roles"), "")
	p.fill(named("client_id"), "%u")
	p.submit("Import", "ok", "Added 60 users and changed 0.")

	const plain = "valve:a: b \nmeter-07:other"
	p.fill(named("text"), plain)
	p.submit("Import", "problem", "line 1 has no hash")
	p.wantBlamed("text", plain)
	p.inspect("import")
	p.choose("lines", "plain")
	p.submit("Import", "problem", `user 2, "meter-07"`)
	p.choose("mode", "either")
	p.submit("Import", "ok", "Added 1 user and changed 1.")
	for user, password := range map[string]string{"meter-59": "secret", "meter-07": "other", "valve": "a: b "} {
		if !b.admits(login(user, user, password)) {
			t.Errorf("%s cannot log in", user)
		}
	}
	p.fill(named("text"), `[{"name": "x"},]`)
	p.submit("Import", "problem", "not a list of users in JSON")
	p.fill(named("text"), `[{"name": "x", "pasword": "y"}]`)
	p.submit("Import", "problem", `"pasword"`)
	p.fill(named("text"), `[{"name": "..", "roles": [], "disabled": true}]`)
	p.submit("Import", "ok", "Added 1 user and changed 0.")

	p.visit("users", "role", "device")
	p.seeOnly(firstColumn, numbered("meter-%02d", 0, 50)...)
	p.see("main", "61 users")
	p.click("main a", "Next")
	p.seeOnly(firstColumn, append(numbered("meter-%02d", 50, 60), "valve")...)
	p.inspect("users")
	p.fill("#search", "R-1"+enterKey)
	p.seeOnly(firstColumn, numbered("meter-%02d", 10, 20)...)
	p.visit("users", "disabled", "true")
	p.seeOnly(firstColumn, "..")
	p.click("tbody a", "..")
	p.seeOnly(card("User")+" dd", "none", "%u", "none")
}

func TestRolesAndTheirRules(t *testing.T) {
	b := serveUsers(t)
	p := b.console()
	p.failures = []string{"status of 400", "status of 404"}
	p.click("header a", "Roles")
	p.click("main a", "Add a role")
	p.fill(named("name"), "device")
	p.fill(named("rules[0].filter"), "site/#")
	p.click("main button", "Add a rule")
	p.choose("rules[1].access", "deny")
	p.fill(named("rules[1].filter"), "site/#/key")
	p.submit("Add", "problem", "has this name already")
	p.fill(named("name"), markup)
	p.submit("Add", "problem", "rules[1].filter")
	p.wantBlamed("rules[1].filter", "site/#/key")
	p.inspect("add-role")
	p.fill(named("rules[1].filter"), "site/+/key")
	p.submit("Add", "ok", markup)
	p.click("header a", "Roles")
	p.seeOnly(".access", "readsite/#", "denysite/+/key", "readwritefleet/%u/#")
	p.inspect("roles")
	p.click("tbody a", markup)
	p.act("main", "Delete", "Deleted the role.")
	p.see("main", "No role has this name.")
	p.seeOnly(".change")
	p.checkNothingRan()

	b.call(http.MethodPut, "/roles/device", `{"rules": [{"access": "read", "filter": "a"}, {"access": "deny", "filter": "b /c"}]}`)
	p.visit("role", "name", "device")
	p.click("main button", "Remove")
	b.call(http.MethodPut, "/roles/device", deviceRole)
	p.submit("Save", "problem", "changed elsewhere")
	p.seeOnly(".access", "readwritefleet/%u/#")
	p.inspect("role")
	p.submit("Save", "ok", "Saved 1 rule")
	if got := ask[api.Role](b, http.MethodGet, "/roles/device", "").Rules; !slices.Equal(got, []api.Rule{{Access: "deny", Filter: "b /c"}}) {
		t.Errorf("the rules are %v", got)
	}
}

func TestWithheldValuesAndDeletingByFilter(t *testing.T) {
	b := serveUsers(t)
	b.call(http.MethodPut, "/users/pump", `{"password": "secret", "roles": ["device"]}`)
	b.connect(login("pump-1", "pump", "secret")).retain("on", append(numbered("fleet/pump/old/%d", 0, 10), "fleet/pump/state")...)
	b.call(http.MethodPut, "/users/pump", `{"roles": []}`)
	p := b.console()
	p.failures = []string{"status of 400"}
	p.visit("value", "topic", "fleet/pump/state")
	p.see("main .unknown", "is withheld")
	p.see(card("Message"), "pump-1 as pump")

	p.visit("retained", "filter", "$SYS/#")
	p.click("main button", "Delete all")
	p.see("form + .problem", "the broker's own")
	p.fill("#filter", "fleet/+/old/#"+enterKey)
	p.see("tbody tr", "fleet/pump/old/9 withheld")
	p.click("main button", "Delete all")
	p.see("dialog", "It matches 10 values")
	p.see("dialog", "and 2 more")
	p.inspect("delete-retained")
	p.click("dialog button", "Cancel")
	p.click("main button", "Delete all")
	p.click("dialog button", "Delete all")
	p.see("form + .ok", "Deleted 10 retained values.")
	p.click("main button", "Delete all")
	p.see("form + .note", "There is nothing to delete.")
	p.visit("retained", "filter", "fleet/#")
	p.seeOnly(firstColumn+" a", "fleet/pump/state")
}
