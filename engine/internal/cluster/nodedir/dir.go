// Package nodedir keeps what a node of a cluster has on its disk, apart from the contents of the store and
// of etcd's files: the record of who it is, and the replacing of either by a peer's.
//
//	cluster/node      the Record
//	cluster/starts    a byte for each start of etcd in a row that the process did not survive
//	cluster/member/   etcd's files
//	cluster.copy/     a peer's store, while it arrives
//
// Nothing is created before the node has a cluster. From then on a Dir holds the lock of the directory
// cluster. Record, Update and Remember are safe for concurrent use, and the rest is for one goroutine.
package nodedir

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/weirmq/weir/engine/internal/cluster/member"
	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/wal"
)

const (
	recordFile = "node"
	startsFile = "starts"
	// etcdFiles is the name that etcd gives its directory.
	etcdFiles = "member"
)

// Record is who a node is, and what it has yet to do.
type Record struct {
	Name string `json:"name"`
	// Cluster is 0 until the node has one.
	Cluster uint64 `json:"cluster"`
	// Origin is the Fingerprint of the store that the cluster began with.
	Origin string `json:"origin,omitempty"`
	// Member is the identity that etcd's files were made for. With 0, whatever files there are mean nothing.
	Member uint64 `json:"member"`
	// Seed says that the store is the one that the cluster began with, and Forming that its peers have
	// not all been voters yet.
	Seed    bool `json:"seed,omitempty"`
	Forming bool `json:"forming,omitempty"`
	// NeedsStore says that the store, if there is one, must give way to a peer's.
	NeedsStore bool `json:"needs_store,omitempty"`
	// Damaged says that the node must rejoin as new, and Leaving that it has asked to be removed for that.
	Damaged bool `json:"damaged,omitempty"`
	Leaving bool `json:"leaving,omitempty"`
	// Removed says that the cluster has removed the node unasked.
	Removed bool `json:"removed,omitempty"`
}

// Dir is a node's data directory.
type Dir struct {
	data string
	lock *os.File

	writing sync.Mutex
	record  atomic.Pointer[Record]
}

// Open reads the record, if there is one, and refuses another node's.
func Open(data, name string) (*Dir, error) {
	if data == "" {
		return nil, errors.New("a node of a cluster needs a data directory")
	}
	data, err := filepath.Abs(data)
	if err != nil {
		return nil, err
	}
	d := &Dir{data: data}
	d.record.Store(&Record{Name: name})
	if !datadir.Exists(d.Path()) {
		return d, nil
	}
	if err = d.Create(); err == nil {
		err = d.read(name)
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Data returns the path of the data directory.
func (d *Dir) Data() string { return d.data }

// Path returns that of its directory cluster.
func (d *Dir) Path() string { return filepath.Join(d.data, member.Dir) }

func (d *Dir) join(name string) string { return filepath.Join(d.Path(), name) }

// Create makes and locks the directory cluster, unless that has been done.
func (d *Dir) Create() error {
	if d.lock != nil {
		return nil
	}
	existing := d.Path()
	for !datadir.Exists(existing) {
		existing = filepath.Dir(existing)
	}
	err := os.MkdirAll(d.Path(), datadir.DirMode)
	for made := d.Path(); made != existing && err == nil; made = filepath.Dir(made) {
		err = datadir.Sync(filepath.Dir(made))
	}
	if err != nil {
		return fmt.Errorf("cannot use the data directory: %w", err)
	}
	lock, err := os.Open(d.Path())
	if err != nil {
		return fmt.Errorf("cannot use the data directory: %w", err)
	}
	if err := wal.Lock(lock, true); err != nil {
		_ = lock.Close() // only read
		return err
	}
	d.lock = lock
	return nil
}

// Close releases the lock.
func (d *Dir) Close() {
	if d.lock != nil {
		wal.Unlock(d.lock)
		_ = d.lock.Close() // only read
		d.lock = nil
	}
}

// The file has the same line twice, so that one flipped bit does not cost a node its identity.
func line(text []byte) []byte { return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text) }

func (d *Dir) read(name string) error {
	content, err := os.ReadFile(d.join(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, half := range [][]byte{content[:len(content)/2], content[len(content)/2:]} {
		var record Record
		_, text, _ := bytes.Cut(bytes.TrimSuffix(half, []byte("\n")), []byte(" "))
		if !bytes.Equal(line(text), half) || json.Unmarshal(text, &record) != nil {
			continue
		}
		if record.Name != name {
			return fmt.Errorf("%s belongs to the node %s, and this one is %s; start it under its own name, or remove that node from the cluster and empty the directory", d.data, record.Name, name)
		}
		d.record.Store(&record)
		return nil
	}
	return fmt.Errorf("%s is damaged; empty %s, and the node rejoins its cluster as new", d.join(recordFile), d.data)
}

// Record returns the present one, without waiting for the disk.
func (d *Dir) Record() Record { return *d.record.Load() }

// Update changes the record durably, or not at all.
func (d *Dir) Update(change func(*Record)) error { return d.update(change, false) }

// Remember is Update for a change that must hold in this process also if it cannot be written.
func (d *Dir) Remember(change func(*Record)) error { return d.update(change, true) }

func (d *Dir) update(change func(*Record), anyway bool) error {
	d.writing.Lock()
	defer d.writing.Unlock()
	record := d.Record()
	change(&record)
	if record == d.Record() {
		return nil
	}
	err := d.write(record)
	if err == nil || anyway {
		d.record.Store(&record)
	}
	if err != nil {
		return fmt.Errorf("cannot write this node's record: %w", err)
	}
	return nil
}

func (d *Dir) write(record Record) error {
	text, err := json.Marshal(record)
	if err != nil {
		return err
	}
	draft := d.join(recordFile + ".tmp")
	if err := cmp.Or(os.WriteFile(draft, bytes.Repeat(line(text), 2), datadir.FileMode), datadir.Sync(draft)); err != nil {
		return err
	}
	return cmp.Or(os.Rename(draft, d.join(recordFile)), datadir.Sync(d.Path()))
}

// WipeEtcd removes etcd's files. The record must have no Member.
func (d *Dir) WipeEtcd() error {
	return cmp.Or(os.RemoveAll(d.join(etcdFiles)), os.RemoveAll(d.join(startsFile)), datadir.Sync(d.Path()))
}

// FatalStarts returns how many calls of Starting in a row have ended the process.
func (d *Dir) FatalStarts() int {
	marks, _ := os.ReadFile(d.join(startsFile)) // without the file there were none
	return len(marks)
}

// Starting calls start, and leaves a mark if the process does not survive that. The marks are only a hint,
// so a disk that cannot take them stops nothing.
func (d *Dir) Starting(start func()) {
	_ = os.WriteFile(d.join(startsFile), bytes.Repeat([]byte("."), d.FatalStarts()+1), datadir.FileMode)
	start()
	_ = os.Remove(d.join(startsFile))
}

// Size returns the bytes of the files in the directory cluster. It is safe for concurrent use.
func (d *Dir) Size() (size int64) {
	_ = filepath.WalkDir(d.Path(), func(_ string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil { // else it has just gone
				size += info.Size()
			}
		}
		return nil
	})
	return size
}
