package tuning

import "strings"

// A webhook has up to two sessions. No client may have an id that begins as theirs do.
const (
	// WebhookPrefix and its name are the id of the one that queues its messages.
	WebhookPrefix = "$webhook/"
	// RefusedSuffix ends the id of the one that keeps those which have been set aside.
	RefusedSuffix = "/refused"
)

// WebhookOf returns the name of the webhook that a client id belongs to, or "", and whether it is
// that of the messages which have been set aside.
func WebhookOf(clientID string) (name string, refused bool) {
	name, ok := strings.CutPrefix(clientID, WebhookPrefix)
	if !ok {
		return "", false
	}
	return strings.CutSuffix(name, RefusedSuffix)
}
