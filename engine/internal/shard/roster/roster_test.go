package roster

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/weirmq/weir/engine/internal/access/auth"
)

func TestARosterFindsWhatWasSetLast(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	users, rights := []string{"", "a", "b"}, []*auth.Rights{nil, nil, {}, {Roles: []string{"a"}}, {Roles: []string{"a", "b", "a"}}}
	var r Roster
	var model [8]entry
	for range 2000 {
		i := random.IntN(len(model))
		model[i] = entry{user: users[random.IntN(len(users))], rights: rights[random.IntN(len(rights))]}
		r.Set(uint32(i), model[i].user, model[i].rights)
		for _, name := range users[1:] {
			var of, holding []uint32
			for i, e := range model {
				if e.user == name {
					of = append(of, uint32(i))
				}
				if slices.Contains(rolesOf(e.rights), name) {
					holding = append(holding, uint32(i))
				}
			}
			gotOf, gotHolding := slices.Sorted(slices.Values(r.AppendOf(nil, name))), slices.Sorted(slices.Values(r.Holding(name)))
			if !slices.Equal(gotOf, of) || !slices.Equal(gotHolding, holding) || r.Rights(uint32(i)) != model[i].rights {
				t.Fatalf("%s: got %v and %v, want %v and %v", name, gotOf, gotHolding, of, holding)
			}
		}
	}
	for i := range model {
		r.Set(uint32(i), "", nil)
	}
	if len(r.first)+len(r.holders) != 0 {
		t.Errorf("%v and %v are left", r.first, r.holders)
	}
}
