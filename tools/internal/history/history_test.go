package history

import (
	"slices"
	"strings"
	"testing"
)

// The inboxes of sound.
const exact, lax, group = 0, 1, 2

// sound has all that a broker may do and a checker could take for a fault.
func sound() *History {
	arrivals := func(messages ...Message) (deliveries []Delivery) {
		for _, m := range messages {
			deliveries = append(deliveries, Delivery{Message: m, At: 90})
		}
		return deliveries
	}
	will := Message{WillStream, 0}
	return &History{
		Streams: [][]Publish{
			{{Exchange{1, 2, 0}, 1}, {Exchange{9, 12, 1}, 1}, {Exchange{13, 0, 1}, 1}},
			{{Exchange{11, 12, 0}, 2}, {Exchange{13, 21, 1}, 2}},
		},
		Wills: []Publish{{Exchange{1, 2, 2}, 2}, {Exchange{3, 0, 2}, 2}},
		Inboxes: []Inbox{
			exact: {Name: "exact", QoS: 2, Deliveries: arrivals(Message{1, 0}, Message{1, 1}, Message{WillStream, 1}, will, Message{0, 0}, Message{0, 1}, Message{0, 0})},
			lax:   {Name: "lax", QoS: 1, Deliveries: arrivals(Message{0, 0}, Message{0, 1}, Message{0, 2}, Message{1, 0}, Message{1, 1}, Message{1, 0}, will, will)},
			group: {Name: "group", QoS: 2, Shared: true, Deliveries: arrivals(Message{1, 1}, Message{1, 0}, Message{0, 1}, Message{0, 0}, will)},
		},
		Accesses: []Access{
			{Exchange{1, 2, 0}, "a", false, 0},
			{Exchange{3, 4, 0}, "a", true, 1},
			{Exchange{5, 0, 1}, "a", true, 2},
			{Exchange{5, 0, 1}, "a", true, 3},
			{Exchange{6, 9, 0}, "a", true, 4},
			{Exchange{7, 8, 2}, "a", false, 1},
			{Exchange{30, 31, 2}, "a", false, 4},
			{Exchange{32, 33, 2}, "a", false, 2},
			{Exchange{34, 0, 2}, "a", false, 0},
			{Exchange{11, 12, 0}, "b", true, 5},
		},
		Minorities: []Minority{{Node: 1, From: 10, Until: 20}},
	}
}

func TestASoundHistoryPasses(t *testing.T) {
	if found := sound().Check(); len(found) > 0 {
		t.Error(found)
	}
}

func TestEachPlantedFaultIsCaught(t *testing.T) {
	drop := func(inbox int, m Message) func(*History) {
		return func(h *History) {
			h.Inboxes[inbox].Deliveries = slices.DeleteFunc(h.Inboxes[inbox].Deliveries, func(d Delivery) bool { return d.Message == m })
		}
	}
	add := func(inbox int, m Message) func(*History) {
		return func(h *History) {
			h.Inboxes[inbox].Deliveries = append(h.Inboxes[inbox].Deliveries, Delivery{Message: m})
		}
	}
	read := func(topic string, value int) func(*History) {
		return func(h *History) {
			h.Accesses = append(h.Accesses, Access{Exchange{40, 41, 1}, topic, false, value}, Access{Exchange{42, 43, 0}, topic, true, 9})
		}
	}
	for name, test := range map[string]struct {
		plant  func(*History)
		kind   Kind
		detail string
	}{
		"a gap":                     {drop(lax, Message{0, 1}), Lost, "lax lacks message 1 of stream 0"},
		"a missing end":             {drop(exact, Message{1, 1}), Lost, "exact lacks message 1 of stream 1"},
		"no member gets it":         {drop(group, Message{0, 0}), Lost, "group lacks"},
		"twice at QoS 2":            {add(exact, Message{1, 0}), Repeated, "exact got message 0 of stream 1"},
		"two members get it":        {add(group, Message{1, 1}), Repeated, "group got"},
		"a will twice":              {add(exact, Message{WillStream, 0}), WillTwice, "will 0"},
		"an unanswered will twice":  {add(exact, Message{WillStream, 1}), WillTwice, "will 1"},
		"a will never":              {drop(exact, Message{WillStream, 0}), WillNever, "will 0"},
		"an invented message":       {add(lax, Message{0, 3}), Corrupt, "nobody sent"},
		"an invented stream":        {add(lax, Message{2, 0}), Corrupt, "nobody sent"},
		"swapped":                   {func(h *History) { slices.Reverse(h.Inboxes[exact].Deliveries[:2]) }, OutOfOrder, "after message 1"},
		"a minority's PUBREC":       {func(h *History) { h.Streams[1][1].Answered = 19 }, FromMinority, "message 1 of stream 1"},
		"a minority's CONNACK":      {func(h *History) { h.Wills[0].Exchange = Exchange{11, 12, 1} }, FromMinority, "will 0"},
		"a minority's value":        {func(h *History) { h.Accesses[9].Node = 1 }, FromMinority, "a value of b"},
		"an overwritten value":      {read("a", 1), StaleRetained, "node 1 gave 1 between 40ns"},
		"a value that comes back":   {read("a", 4), StaleRetained, "node 1 gave 4 between 40ns"},
		"a value that has vanished": {read("b", 0), StaleRetained, "writes to b"},
		"a value from the future":   {read("b", 9), StaleRetained, "gave 9"},
		"a client's complaint":      {func(h *History) { h.Noticed = []Violation{{LostSession, "gone"}} }, LostSession, "gone"},
	} {
		t.Run(name, func(t *testing.T) {
			h := sound()
			test.plant(h)
			if found := h.Check(); len(found) != 1 || found[0].Kind != test.kind || !strings.Contains(found[0].Detail, test.detail) {
				t.Errorf("got %v, want only %s with %q", found, test.kind, test.detail)
			}
		})
	}
}
