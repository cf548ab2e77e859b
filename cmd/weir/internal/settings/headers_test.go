package settings

import (
	"strings"
	"testing"
)

const aWebhook = "[[webhook]]\nname = 'h'\nurl = 'http://127.0.0.1:1/hunter2'\ntopics = ['t']\n"

func TestHeadersAreATableInAnyForm(t *testing.T) {
	for _, form := range []string{
		`headers = { Authorization = "hunter2", "X.Y" = "7" }`,
		"[webhook.headers]\nAuthorization = 'hunter2'\n'X.Y' = '7'",
		"headers.Authorization = 'hunter2'\nheaders.'X.Y' = '7'",
	} {
		s := load(t, Sources{File: file(t, aWebhook+form)})
		expect(t, s.Webhooks[0].Headers, map[string]string{"Authorization": "hunter2", "X.Y": "7"})
		expect(t, load(t, Sources{File: file(t, s.Changes())}).Webhooks, s.Webhooks)
		if printed := s.TOML(); strings.Contains(printed, "hunter2") {
			t.Errorf("printed as\n%s", printed)
		}
	}
}

func TestBadHeadersAreNotRepeated(t *testing.T) {
	for _, form := range []string{
		`headers = ["Authorization: hunter2"]`, `headers = { A = ["hunter2"] }`, `headers = { A.hunter2 = "x" }`, `headers = { A = hunter2 }`,
		"[webhook.headers]\nA = hunter2", "[webhook.headers.A]\nB = 'hunter2'", "[[webhook.headers]]\nA = 'hunter2'",
	} {
		if _, err := Load(Sources{File: file(t, aWebhook+form)}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s gives %v", form, err)
		}
	}
}
