package history

import (
	"iter"
	"slices"
)

// Check returns the violations in a history whose subscribers have taken all that there is.
func (h *History) Check() []Violation {
	found := slices.Concat(h.Noticed, h.Missing(), h.checkMinorities(), checkRetained(h.Accesses))
	for _, inbox := range h.Inboxes {
		found = append(found, h.checkDeliveries(inbox)...)
	}
	return found
}

func (h *History) stream(number int) []Publish {
	switch {
	case number == WillStream:
		return h.Wills
	case number < 0 || number >= len(h.Streams):
		return nil
	}
	return h.Streams[number]
}

// Acknowledged yields the messages and wills that were.
func (h *History) Acknowledged() iter.Seq2[Message, Publish] {
	return func(yield func(Message, Publish) bool) {
		for stream := WillStream; stream < len(h.Streams); stream++ {
			for index, p := range h.stream(stream) {
				if p.Answered != 0 && !yield(Message{stream, index}, p) {
					return
				}
			}
		}
	}
}

// Missing returns a violation for each acknowledged message or will that an inbox lacks.
func (h *History) Missing() (found []Violation) {
	for _, inbox := range h.Inboxes {
		has := make(map[Message]bool, len(inbox.Deliveries))
		for _, d := range inbox.Deliveries {
			has[d.Message] = true
		}
		for m, p := range h.Acknowledged() {
			if !has[m] {
				found = append(found, violation(m.choose(Lost, WillNever), "%s lacks %v, which node %d acknowledged at %v", inbox.Name, m, p.Node, p.Answered))
			}
		}
	}
	return found
}

func (m Message) choose(published, will Kind) Kind {
	if m.Stream == WillStream {
		return will
	}
	return published
}

// checkDeliveries goes by a message's first arrival for the order, since one at QoS 1 may come again.
func (h *History) checkDeliveries(inbox Inbox) (found []Violation) {
	first, newest := make(map[Message]Delivery), make(map[int]int)
	for _, d := range inbox.Deliveries {
		note := func(kind Kind, format string, args ...any) {
			found = append(found, violation(kind, "%s got %v from node %d at %v, "+format, append([]any{inbox.Name, d.Message, d.Node, d.At}, args...)...))
		}
		stream := h.stream(d.Stream)
		earlier, again := first[d.Message]
		switch {
		case d.Index < 0 || d.Index >= len(stream):
			note(Corrupt, "which nobody sent")
		case again && min(inbox.QoS, stream[d.Index].QoS) == 2:
			note(d.choose(Repeated, WillTwice), "as from node %d at %v", earlier.Node, earlier.At)
		case !again:
			if d.Index < newest[d.Stream] && !inbox.Shared && d.Stream != WillStream {
				note(OutOfOrder, "after message %d", newest[d.Stream])
			}
			first[d.Message], newest[d.Stream] = d, max(d.Index, newest[d.Stream])
		}
	}
	return found
}

// checkMinorities looks only at what was first sent within one. Anything earlier may have reached a majority.
func (h *History) checkMinorities() (found []Violation) {
	check := func(e Exchange, what string) {
		for _, m := range h.Minorities {
			if e.Answered != 0 && e.Node == m.Node && e.Sent > m.From && e.Answered < m.Until {
				found = append(found, violation(FromMinority, "node %d, cut off from %v to %v, acknowledged %s at %v", m.Node, m.From, m.Until, what, e.Answered))
			}
		}
	}
	for m, p := range h.Acknowledged() {
		check(p.Exchange, m.String())
	}
	for _, a := range h.Accesses {
		if a.Writes {
			check(a.Exchange, "a value of "+a.Topic)
		}
	}
	return found
}
