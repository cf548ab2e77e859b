package mosquitto

import "fmt"

// Report counts what an import has written, and what it has left out.
type Report struct {
	Sessions, Subscriptions, Retained int
	// Queued, InFlight and Incoming count a message once for each session.
	Queued, InFlight, Incoming int
	Bodies                     int
	BodyBytes, RetainedBytes   int64
	// StoredBytes is the size of the store, with its checkpoint.
	StoredBytes int64
	// The most that one session has.
	LongestQueue, MostSubscriptions int
	LargestQueue                    int64

	// Running says that the file is a periodic save, not the one at a stop.
	Running                          bool
	ExpiredSessions, ExpiredMessages int
	// Missing counts references to messages that the file lacks, and Unreferred
	// the messages to which it has none.
	Missing, Unreferred int
	// Disallowed counts the messages with a control character or a non-character in a string.
	Disallowed      int
	DisallowedTopic string
	// Unsubscribed counts the sessions with messages and no subscription.
	Unsubscribed int
	// Withheld counts the values that fail Options.CheckRetainSource.
	Withheld      int
	WithheldTopic string
	// Slashed counts the sessions that lose a pattern's grant by a / in a name.
	Slashed   int
	SlashedID string
}

// Lines words the report for people.
func (r *Report) Lines() []string {
	lines := []string{
		fmt.Sprintf("sessions: %d", r.Sessions),
		fmt.Sprintf("subscriptions: %d", r.Subscriptions),
		fmt.Sprintf("retained values: %d", r.Retained),
		fmt.Sprintf("queued messages: %d", r.Queued),
		fmt.Sprintf("messages in flight: %d to clients, %d from them", r.InFlight, r.Incoming),
	}
	for _, remark := range []struct {
		count       int
		what, cause string
	}{
		{r.Disallowed, "left out: messages with a control character or a non-character in their topic or a property",
			fmt.Sprintf(", such as one to %.200q; libmosquitto hangs up on them", r.DisallowedTopic)},
		{r.ExpiredSessions, "left out: sessions that have expired", ""},
		{r.ExpiredMessages, "left out: messages that have expired", ""},
		{r.Withheld, "warning: retained values that are withheld, since their publishers may no longer write them",
			fmt.Sprintf(", such as %.200q; Mosquitto does not send them either", r.WithheldTopic)},
		{r.Slashed, "warning: sessions that get nothing from the ACL's patterns with their client id or user name, since it has a /",
			fmt.Sprintf(", such as %.200q; give their users topic lines", r.SlashedID)},
		{r.Missing, "warning: references to messages that the database lacks", "; Mosquitto skips them too"},
		{r.Unreferred, "warning: messages that belong to no stored session or retained value",
			"; either they were on their way to clients with clean sessions, or the end of the file is missing"},
		{r.Unsubscribed, "warning: sessions with messages and no subscription", "; Mosquitto does not save shared subscriptions, so their clients must subscribe again"},
	} {
		if remark.count > 0 {
			lines = append(lines, fmt.Sprintf("%s: %d%s", remark.what, remark.count, remark.cause))
		}
	}
	if r.Running {
		lines = append(lines, "warning: Mosquitto saved this database while running, so it lacks whatever came later; stop Mosquitto before the final import")
	}
	return lines
}
