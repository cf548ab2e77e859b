package names

import (
	"slices"
	"strconv"
	"testing"
)

// colliding returns two ids with one hash, which takes about 80,000 tries.
func colliding() [2]string {
	seen := make(map[uint32]string)
	for i := 0; ; i++ {
		id := strconv.Itoa(i)
		if other, ok := seen[hash(id)]; ok {
			return [2]string{other, id}
		}
		seen[hash(id)] = id
	}
}

func TestIDsWithOneHashAreKeptApart(t *testing.T) {
	t.Parallel()
	ids := colliding()
	var table Table
	want := func(indexes ...uint32) {
		t.Helper()
		var found []uint32
		for i, id := range ids {
			if index, ok := table.Find(id); ok && index == uint32(i) {
				found = append(found, index)
			}
		}
		if all := slices.Sorted(table.All); !slices.Equal(found, indexes) || !slices.Equal(all, indexes) || table.Len() != len(indexes) {
			t.Fatalf("found %v, listed %v and counted %d, want %v", found, all, table.Len(), indexes)
		}
	}
	want()
	table.Add(ids[0], 0)
	table.Remove(ids[1], 1) // which is not there
	want(0)
	table.Add(ids[1], 1)
	want(0, 1)
	table.Remove(ids[0], 0)
	want(1)
	table.Add(ids[0], 0)
	want(0, 1)
	table.Remove(ids[1], 1)
	want(0)
	table.Remove(ids[0], 0)
	want()
}
