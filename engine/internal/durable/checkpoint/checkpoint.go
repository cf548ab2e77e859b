// Package checkpoint keeps the broker's checkpoint: a few ordered tables in one bbolt
// file, which change together or not at all.
//
// What is read is what was written, or damage is reported. Each value carries a checksum
// over its table, key and bytes; each table has a count and the XOR of its checksums; and
// a page's layout is checked before bbolt uses it. The one exception is a damaged meta
// page, which looks like a torn write: the file then opens as the Update before left it.
//
// A File owns its descriptor and its mapping. Values are lent to a visitor, and copied
// from a writer.
package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
)

// FileName is the name of the checkpoint in the data directory.
const FileName = "+CHECKPOINT"

// Table names an ordered set of values. The numbers are part of the file's format.
type Table byte

// The tables.
const (
	Meta Table = iota + 1
	Sessions
	Subscriptions
	Wills
	Streams
	Postings
	Retained
	Catalog
	Segments
	Disallowed
	Objects
	// LastTable is the highest of them.
	LastTable = Objects

	// totals is this package's own table, of the count and checksum of each other one.
	totals     Table = 0
	tableCount       = LastTable + 1
)

var tableNames = [tableCount]string{
	"totals", "meta", "sessions", "subscriptions", "wills", "streams", "postings", "retained", "catalog", "segments", "disallowed",
	"objects",
}

func (t Table) String() string {
	if t >= tableCount {
		return fmt.Sprintf("table %d", byte(t))
	}
	return tableNames[t]
}

// Key names a value in a table. Keys are ordered by Major, then Minor.
type Key struct{ Major, Minor uint64 }

// Compare returns -1, 0 or 1 as k comes before, equals or follows other.
func (k Key) Compare(other Key) int {
	if k.Major != other.Major {
		return cmp.Compare(k.Major, other.Major)
	}
	return cmp.Compare(k.Minor, other.Minor)
}

// Reader reads the tables, on one goroutine, until its View or Update returns.
type Reader interface {
	// Scan visits, in order, the values from a key on, until visit returns false. value is
	// valid only during the call, and must not be changed; it is nil with intact false if
	// its checksum fails. visit may call Scan again, on any table, but must not write.
	//
	// A damaged page ends this Scan early and makes later ones visit nothing, and the View
	// or Update returns a *DamageError. Only its result says that a key is really absent.
	Scan(t Table, from Key, visit func(k Key, value []byte, intact bool) bool)
}

// Writer changes the tables. Many new keys are cheapest to put in their order. Each leaf
// that it changes is in memory until the commit, so writes at scattered keys cost several
// kilobytes each, however small their values: the caller bounds how many one Update has.
type Writer interface {
	Reader
	// Put stores a copy of value.
	Put(t Table, k Key, value []byte)
	// Delete removes a value, which may be absent.
	Delete(t Table, k Key)
}

// Store is a checkpoint.
type Store interface {
	// View reads a consistent snapshot. Many may run at once, on any goroutine. It may see
	// an Update whose last sync is still under way.
	View(func(Reader) error) error
	// Update makes changes atomically and durably, and sees its own writes. Updates run one
	// at a time. One that fails has changed nothing and may be repeated, unless its error
	// is ErrFinal.
	Update(func(Writer) error) error
	// Size returns the bytes that the checkpoint takes on the disk. It takes no lock.
	Size() int64
	Close() error
}

var (
	// ErrFinal marks an error, such as a failed sync, after which nobody knows which
	// checkpoint the disk holds. Every later Update returns it too.
	ErrFinal = errors.New("the checkpoint cannot be written until it is opened again")
	// ErrClosed is returned by a Store after Close.
	ErrClosed = errors.New("the checkpoint is closed")
)

// DamageError says that a file does not hold what was written to it.
type DamageError struct{ File, Cause string }

func (e *DamageError) Error() string { return fmt.Sprintf("%s is damaged: %s", e.File, e.Cause) }

// Check reads a whole table, and returns a *DamageError unless every value is intact and
// none is missing or extra. r must be the very Reader that a Store gave.
func Check(r Reader, t Table) error {
	if tx, ok := r.(*transaction); ok {
		return tx.check(t)
	}
	var err error
	r.Scan(t, Key{}, func(k Key, _ []byte, intact bool) bool {
		if !intact {
			err = &DamageError{FileName, FailsChecksum(t, k)}
		}
		return intact
	})
	return err
}

// DamagedBefore returns the key just before k, if its value fails its checksum. The damage may be to
// that key, and so have moved the value out of the way of a Scan from k. r must be the very Reader
// that a Store gave.
func DamagedBefore(r Reader, t Table, k Key) (before Key, damaged bool) {
	if tx, ok := r.(*transaction); ok {
		return tx.damagedBefore(t, k)
	}
	return before, false
}

// FailsChecksum says that a value does.
func FailsChecksum(t Table, k Key) string {
	return fmt.Sprintf("the value %d/%d of the table %s fails its checksum", k.Major, k.Minor, t)
}
