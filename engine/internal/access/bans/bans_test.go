package bans

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/api"
)

func anywhere(map[string][]byte) error { return nil }

func TestMatchAgreesWithASearchOfAllBans(t *testing.T) {
	random, l := rand.New(rand.NewPCG(1, 2)), NewList(anywhere)
	address := func() netip.Addr {
		four := netip.AddrFrom4([4]byte{10, 0, byte(random.IntN(8)), byte(random.IntN(256))})
		return [...]netip.Addr{four, netip.AddrFrom16(four.As16()), netip.AddrFrom16([16]byte{0xfe, 0x80, 15: byte(random.IntN(256))}).WithZone("eth0")}[random.IntN(3)]
	}
	matched := 0
	for range 600 {
		a := address()
		network, _ := a.Prefix(a.BitLen() - random.IntN(7))
		if _, err := l.Add(api.Ban{Address: network.String()}); err != nil {
			t.Fatal(err)
		}
		if all := l.All(); len(all) > 20 {
			if _, err := l.Delete(all[random.IntN(len(all))].id); err != nil {
				t.Fatal(err)
			}
		}
		var want *Ban
		client := Client{Address: address()}
		for _, ban := range l.All() {
			if ban.Covers(client) && (want == nil || ban.network.Bits() > want.network.Bits()) {
				want = ban
			}
		}
		if got := l.Match(client); got != want || l.Match(Client{Address: a}) == nil && l.byTarget[mustParse(t, network)] != nil {
			t.Fatalf("%v matches %v, want %v; or %v is not in %v", client.Address, got, want, a, network)
		}
		if want != nil {
			matched++
		}
	}
	if matched < 60 || l.Match(Client{}) != nil {
		t.Errorf("only %d matched, or a client with no address has", matched)
	}
}

func mustParse(t *testing.T, network netip.Prefix) target {
	t.Helper()
	parsed, err := parseTarget(ByAddress, network.String())
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func TestAChangeThatIsNotStoredHasNoEffect(t *testing.T) {
	var failure error
	l := NewList(func(map[string][]byte) error { return failure })
	end := time.Now().Add(time.Hour)
	ban, err := l.Add(api.Ban{User: "a", ExpiresAt: end})
	if err != nil {
		t.Fatal(err)
	}
	failure = errors.New("no room")
	_, addErr := l.Add(api.Ban{User: "b"})
	_, deleteErr := l.Delete(ban.id)
	_, expireErr := l.Expire(end)
	if addErr == nil || deleteErr == nil || expireErr == nil || l.Match(Client{User: "a"}) != ban || l.Match(Client{User: "b"}) != nil {
		t.Fatalf("after %v, %v and %v the bans are %v", addErr, deleteErr, expireErr, l.All())
	}
	failure = nil
	if n, err := l.Expire(end); n != 1 || err != nil || l.Count(ByUser) != 0 {
		t.Errorf("the next try removed %d (%v)", n, err)
	}
}

func TestABanThatHasEndedMatchesNobodyBeforeItIsRemoved(t *testing.T) {
	l := NewList(anywhere)
	if err := l.Restore("client_id=a=b", []byte(`{"created":1,"expires":2}`)); err != nil {
		t.Fatal(err)
	}
	if l.Count(ByClientID) != 1 || l.Match(Client{ID: "a=b"}) != nil || len(l.All()) != 0 {
		t.Error("it is not there, or is in force")
	}
}

func BenchmarkMatch(b *testing.B) {
	for _, size := range []int{10, 100_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			l := NewList(anywhere)
			for i := range size {
				name := [...]string{fmt.Sprint("client_id=dev-", i), fmt.Sprint("user=dev-", i), fmt.Sprintf("address=10.%d.%d.%d", i>>16, byte(i>>8), byte(i))}[i%3]
				if err := l.Restore(name, []byte("{}")); err != nil {
					b.Fatal(err)
				}
			}
			client := Client{"pump-7", "pumps", netip.MustParseAddr("192.0.2.1")}
			b.ReportAllocs()
			for b.Loop() {
				l.Match(client)
			}
		})
	}
}
