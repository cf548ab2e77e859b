package checkpoint

import (
	"bytes"
	"fmt"
	"runtime/debug"

	bolt "go.etcd.io/bbolt"
)

// transaction is the Reader of a View or the Writer of an Update.
type transaction struct {
	db     *database
	tx     *bolt.Tx
	pages  pages
	tables [tableCount]table
	// err is the first failure, after which the transaction does nothing.
	err error
	// scans is how many Scans are under way.
	scans int
	key   [keySize]byte
}

// table is what a transaction knows of one table.
type table struct {
	bucket *bolt.Bucket
	// idle are the cursors that no Scan is using.
	idle []*bolt.Cursor
	// leaf is the one last checked, if checked is set.
	leaf    span
	checked bool
	// neighboursChecked is set if the leaves on both sides of leaf were checked too.
	neighboursChecked bool
	// total includes this transaction's writes. It is valid if changed is set.
	total   total
	changed bool
	// recount is set if a damaged value was removed, whose share of the total is unknown.
	recount bool
}

// fillPercent is how full a split leaves a page. It is high where keys are appended.
func fillPercent(t Table) float64 {
	switch t {
	case Catalog, Retained:
		return 1
	case Postings, Sessions, Subscriptions, Streams:
		return 0.8
	default:
		return bolt.DefaultFillPercent
	}
}

func (x *transaction) table(t Table) *table {
	tab := &x.tables[t]
	if tab.bucket != nil {
		return tab
	}
	if err := x.db.unreadable[t]; err != nil {
		panic(flaw(err.Cause))
	}
	tab.bucket = x.tx.Bucket([]byte{byte(t)})
	if tab.bucket == nil {
		panic(flawf("the table %s is missing", t))
	}
	tab.bucket.FillPercent = fillPercent(t)
	return tab
}

func (tab *table) takeCursor() *bolt.Cursor {
	if len(tab.idle) == 0 {
		return tab.bucket.Cursor()
	}
	cursor := tab.idle[len(tab.idle)-1]
	tab.idle = tab.idle[:len(tab.idle)-1]
	return cursor
}

// checkLeaf checks the leaf in which k belongs.
func (x *transaction) checkLeaf(tab *table, k Key) span {
	root := uint64(tab.bucket.Root())
	if root != 0 && (!tab.checked || !tab.leaf.holds(k)) {
		tab.leaf, tab.checked, tab.neighboursChecked = x.pages.checkPath(root, k), true, false
	}
	return tab.leaf
}

// seek checks the leaves that a cursor needs to find the first key from k on, and moves it.
func (x *transaction) seek(tab *table, cursor *bolt.Cursor, k Key) (leaf span, key, stored []byte) {
	leaf = x.checkLeaf(tab, k)
	if leaf.hasNext && k.Compare(leaf.last) > 0 {
		leaf = x.pages.checkPath(uint64(tab.bucket.Root()), leaf.next)
	}
	key, stored = cursor.Seek(appendKey(x.key[:0], k))
	return leaf, key, stored
}

func mustBeTable(t Table) {
	if t < Meta || t >= tableCount {
		panic(fmt.Sprintf("checkpoint: there is no table %d", t))
	}
}

func (x *transaction) Scan(t Table, from Key, visit func(k Key, value []byte, intact bool) bool) {
	mustBeTable(t)
	x.scan(t, from, func(k Key, _, value []byte, intact bool) bool { return visit(k, value, intact) })
}

// scan is Scan, and also shows each value as it is stored.
func (x *transaction) scan(t Table, from Key, visit func(k Key, stored, value []byte, intact bool) bool) {
	if x.err != nil || x.tx == nil {
		return
	}
	visiting := false
	x.scans++
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		x.scans--
		if visiting { // A panic is the visitor's own.
			return
		}
		if cause := recover(); cause != nil {
			x.err = asDamage(x.db.path, cause)
		}
	}()
	tab := x.table(t)
	cursor := tab.takeCursor()
	leaf, key, stored := x.seek(tab, cursor, from)
	for ; key != nil; key, stored = cursor.Next() {
		k := decodeKey(key)
		value, intact := unseal(t, k, stored)
		visiting = true
		more := visit(k, stored, value, intact)
		visiting = false
		if !more || x.err != nil {
			break
		}
		for leaf.hasNext && k.Compare(leaf.last) >= 0 {
			leaf = x.checkLeaf(tab, leaf.next)
		}
	}
	tab.idle = append(tab.idle, cursor)
}

// damagedBefore looks only at k's leaf, since the first key of each is checked against its branch.
func (x *transaction) damagedBefore(t Table, k Key) (before Key, damaged bool) {
	if x.tx == nil {
		return before, false
	}
	x.try(func() error {
		tab := x.table(t)
		if leaf := x.checkLeaf(tab, k); tab.checked && k.Compare(leaf.first) <= 0 {
			return nil
		}
		cursor := tab.takeCursor()
		tab.idle = append(tab.idle, cursor)
		x.seek(tab, cursor, k)
		if key, stored := cursor.Prev(); key != nil {
			before = decodeKey(key)
			_, intact := unseal(t, before, stored)
			damaged = !intact
		}
		return nil
	})
	return before, damaged
}

func (x *transaction) Put(t Table, k Key, value []byte) { x.write(t, k, seal(t, k, value)) }

func (x *transaction) Delete(t Table, k Key) { x.write(t, k, nil) }

// write replaces a stored value, or removes it if stored is nil.
func (x *transaction) write(t Table, k Key, stored []byte) {
	mustBeTable(t)
	if x.scans > 0 {
		panic("checkpoint: a write during a Scan")
	}
	if tab := &x.tables[t]; !tab.changed {
		tab.total, tab.changed = x.total(t), true
	}
	x.try(func() error { return x.replace(t, k, stored) })
}

// try runs work on the pages, unless the transaction has failed.
func (x *transaction) try(work func() error) {
	if x.err != nil {
		return
	}
	if damage := guard(x.db.path, func() { x.err = work() }); damage != nil {
		x.err = damage
	}
}

func (x *transaction) replace(t Table, k Key, stored []byte) error {
	tab := x.table(t)
	cursor := tab.takeCursor()
	tab.idle = append(tab.idle, cursor)
	_, key, old := x.seek(tab, cursor, k)
	found := bytes.Equal(key, x.key[:])
	if found {
		_, intact := unseal(t, k, old)
		tab.recount = tab.recount || !intact
		tab.total.remove(old)
	}
	switch {
	case stored != nil:
		tab.total.add(stored)
		return tab.bucket.Put(x.key[:], stored)
	case found:
		x.checkNeighbours(tab)
		return cursor.Delete()
	}
	return nil
}

// checkNeighbours checks the leaves with which bbolt may merge one that has lost a key.
func (x *transaction) checkNeighbours(tab *table) {
	if tab.neighboursChecked {
		return
	}
	tab.neighboursChecked = true
	root := uint64(tab.bucket.Root())
	if tab.leaf.hasNext {
		x.pages.checkPath(root, tab.leaf.next)
	}
	if tab.leaf.hasPrevious {
		before := Key{tab.leaf.first.Major, tab.leaf.first.Minor - 1}
		if tab.leaf.first.Minor == 0 {
			before.Major--
		}
		x.pages.checkPath(root, before)
	}
}

// total returns what a table should add up to.
func (x *transaction) total(t Table) total {
	if x.tables[t].changed || x.tx == nil {
		return x.tables[t].total
	}
	var sum total
	wanted, found := Key{Major: uint64(t)}, false
	x.scan(totals, wanted, func(k Key, _, value []byte, _ bool) bool {
		found = k == wanted && len(value) == totalSize
		if found {
			sum = total{little.Uint64(value), little.Uint64(value[8:])}
		}
		return false
	})
	if !found && x.err == nil {
		x.err = &DamageError{x.db.path, fmt.Sprintf("the count of the table %s is lost", t)}
	}
	return sum
}

// addUp returns what a table does add up to, and names its first damaged value.
func (x *transaction) addUp(t Table) (sum total, damaged string) {
	x.scan(t, Key{}, func(k Key, stored, _ []byte, intact bool) bool {
		sum.add(stored)
		if !intact && damaged == "" {
			damaged = FailsChecksum(t, k)
		}
		return true
	})
	return sum, damaged
}

func (x *transaction) check(t Table) error {
	mustBeTable(t)
	found, damaged := x.addUp(t)
	wanted := x.total(t)
	switch {
	case x.err != nil || x.tx == nil:
		return x.err
	case damaged != "":
		return &DamageError{x.db.path, damaged}
	case found.count != wanted.count:
		return &DamageError{x.db.path, fmt.Sprintf("the table %s has %d values, and should have %d", t, found.count, wanted.count)}
	case found.xor != wanted.xor && !x.tables[t].recount:
		return &DamageError{x.db.path, fmt.Sprintf("the table %s has other values than were written", t)}
	}
	return x.db.failedAudit
}

// writeTotals stores the totals of the tables that have changed.
func (x *transaction) writeTotals() {
	for t := Meta; t < tableCount; t++ {
		tab := &x.tables[t]
		if !tab.changed {
			continue
		}
		if tab.recount {
			found, _ := x.addUp(t)
			tab.total.xor = found.xor
		}
		k := Key{Major: uint64(t)}
		x.try(func() error { return x.replace(totals, k, seal(totals, k, tab.total.encode())) })
	}
}
