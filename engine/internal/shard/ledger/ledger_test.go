package ledger

import (
	"testing"

	"github.com/weirmq/weir/engine/internal/access/acl"
	"github.com/weirmq/weir/engine/internal/durable/record"
)

func defaultBook() *Book { return &Book{Ledger: New(4<<30, func() int64 { return 0 })} }

func TestTheDefaultLimitHoldsAMillionOrdinarySubscriptions(t *testing.T) {
	const filter = "factory/line-0042/device-000123/commands/#"
	each := Filter(filter, true, []acl.Source{{Filter: filter}})
	own := Own("device-000123", "fleet", &record.Will{Topic: make([]byte, 40), Payload: make([]byte, 40)})
	for _, sessions := range []int64{100, 1_000_000} {
		book, account := defaultBook(), Account{Own: own, Filters: 1_000_000 / sessions * each, Lasting: true}
		for i := range uint32(sessions) {
			if !book.Allows(i, account) {
				t.Fatalf("session %d of %d is refused", i, sessions)
			}
			book.Set(i, account)
		}
	}
}

type counts map[uint32]Count

func (c counts) CountClosed(index uint32) Count { return c[index] }

func TestReviewsTakeTurnsAndEnd(t *testing.T) {
	book, state := defaultBook(), counts{}
	churn := NewChurn(book, state)
	const sessions = 3
	for i := range uint32(sessions) {
		churn.Close(i, []acl.Source{{Filter: "t"}})
		state[i] = Count{Closed: reviewWork}
	}
	for i := range uint32(sessions) {
		if churn.IsFull(i) {
			t.Errorf("session %d was counted before its turn", i)
		}
		if churn.Review(); !churn.IsFull(i) {
			t.Errorf("session %d was not counted in its turn", i)
		}
	}
	for i := range state {
		state[i] = Count{Final: true}
	}
	churn.Review()
	if used, _ := book.Use(); used != 0 || !churn.IsIdle() {
		t.Errorf("%d bytes are left, idle: %t", used, churn.IsIdle())
	}
}

func TestAnAccountOfAnySizeComesBackAsItWasSet(t *testing.T) {
	book := defaultBook()
	for _, a := range []Account{
		{Own: 1500, Filters: 400, Lasting: true}, {Own: 1 << 16}, {Filters: 1 << 32, Lasting: true}, {Own: 1},
		{Closed: 1}, {Aliases: 2}, {IDs: 3}, {Offered: 4}, {},
	} {
		book.Set(3, a)
		if used, _ := book.Use(); book.Of(3) != a || used != a.Total() {
			t.Errorf("set %+v, got %+v with %d bytes in use", a, book.Of(3), used)
		}
	}
}
