package why

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/base/drop"
)

// endings says why a session ended, by the drop reason of that.
var endings = map[string]string{
	drop.SessionEnded.String():      "it was not persistent, so it ended with its connection",
	drop.SessionExpired.String():    "it had been offline for its whole expiry",
	drop.SessionMaxOffline.String(): "it was empty, and there were more offline sessions than session.max_offline",
	drop.StoreDamaged.String():      "a repaired log had a newer session with the same id",
	drop.Operator.String():          "an operator deleted it",
}

// dropCauses says why a session dropped a message.
var dropCauses = map[string]string{
	drop.SessionMaxMessages.String():  "it had reached session.max_messages",
	drop.SessionMaxBytes.String():     "the message or the queue was beyond session.max_bytes",
	drop.SessionMaxQoS0Bytes.String(): "the client read too slowly, and its QoS 0 messages had reached session.max_qos0_bytes",
	drop.SessionMaxTopics.String():    "it had reached session.max_topics",
	drop.SessionTopics.String():       "the topic is not one that is queued while the client is offline",
	drop.SessionKeepLatest.String():   "a newer message of the topic took its place",
	drop.StoreMaxBytes.String():       "the log was full, store.overflow is shed, and this was among the largest offline queues",
	drop.MaxQueueMemory.String():      "memory for queues was short, and it was among those with the most at QoS 0",
	drop.OfflineQoS0.String():         "QoS 0 messages do not wait for a client that is offline",
	drop.MessageExpired.String():      "the expiry that the publisher set had passed",
	drop.ClientMaxPacketSize.String(): "the packet was larger than the client's Maximum Packet Size",
	drop.ClientRefused.String():       "the client answered with an error code",
	drop.ACL.String():                 "the ACL does not let the client read the topic",
	drop.RetainedCheckSource.String(): "it was a retained value whose publisher had lost the right to write it",
	drop.Operator.String():            "an operator purged the queue, released the packet id or deleted the message",
	drop.StoreDamaged.String():        "the log was damaged",
	drop.BridgeForward.String():       "no bridge.forward maps its topic",
}

// refusalCauses says why publishes to a session are refused.
var refusalCauses = map[string]string{
	drop.StoreMaxBytes.String():  "the log is full",
	drop.StoreMinFree.String():   "the disk has too little free space",
	drop.MaxQueueMemory.String(): "its backlog has all that it may of limits.max_queue_memory",
}

// closings says how a connection ended, where the close has no detail.
var closings = map[string]string{
	"disconnect":      "the client sent DISCONNECT",
	"connection_lost": "the client closed it or the network lost it, with no DISCONNECT",
}

// withReason follows plain words with the name that the metrics and the log use.
func withReason(words, reason string) string {
	if words == "" {
		return reason
	}
	return words + " (" + reason + ")"
}

func cause(c *api.Closing) string { return withReason(cmp.Or(c.Detail, closings[c.Reason]), c.Reason) }

// span writes a duration to the precision that a person needs.
func span(d time.Duration) string {
	d = max(0, d)
	switch {
	case d < 2*time.Minute:
		return fmt.Sprintf("%d s", int(d.Seconds()))
	case d < 2*time.Hour:
		return fmt.Sprintf("%d min", int(d.Minutes()))
	case d < 48*time.Hour:
		return fmt.Sprintf("%d h", int(d.Hours()))
	}
	return fmt.Sprintf("%d days", int(d.Hours()/24))
}

// Counted writes a number with its noun, which takes an s in the plural.
func Counted[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func userOf(s *api.Session) string {
	if s.User == "" {
		return "this anonymous client"
	}
	return fmt.Sprintf("the user %q", s.User)
}

func releaseCommand(clientID string, packetID uint16) string {
	command := "weir ctl release"
	if strings.HasPrefix(clientID, "-") {
		command += " --"
	}
	return fmt.Sprintf("%s %s %d", command, shellWord(clientID), packetID)
}

// shellWord quotes text for a POSIX shell, or with control characters for bash.
func shellWord(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_./:@", r)
	}) {
		return text
	}
	if !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
	}
	quoted := strconv.Quote(text)
	return "$'" + strings.ReplaceAll(quoted[1:len(quoted)-1], "'", `\'`) + "'"
}
