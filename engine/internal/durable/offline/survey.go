// A survey finds out what a data directory holds, past any damage:
//
//  1. Check the checkpoint's tables, and load what can be read of them (open).
//  2. Read the log before the checkpoint's position, for damage, and for what a damaged
//     checkpoint lacks (mend.go).
//  3. Replay the tail with the broker's own recovery, noting the holes (replay).
//  4. Go through the messages that anything needs, count the queues and read the bodies (census.go).
//
// If the checkpoint is damaged and the log is whole from its start, the log alone is used.

package offline

import (
	"errors"
	"fmt"
	"log/slog"
	"math"

	"github.com/weirmq/weir/engine/internal/base/clock"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/engine/internal/durable/findings"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/retained"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/internal/durable/stream"
	"github.com/weirmq/weir/wal"
)

// openDirectory takes the shared lock on a directory that has a store, or an unfinished repair.
func openDirectory(dir string) (*datadir.Directory, error) {
	d, err := datadir.Open(dir, false)
	switch {
	case err != nil:
		return nil, err
	case d.Has(datadir.MigrationGuard): // a true one would have gone to package migrate
		err = datadir.ErrReserved(d.Join(datadir.MigrationGuard))
	case !d.Has(datadir.RepairGuard):
		_, err = d.Log()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// openToRead refuses a directory whose repair is unfinished.
func openToRead(dir string) (*datadir.Directory, error) {
	d, err := openDirectory(dir)
	if err != nil {
		return nil, err
	}
	if err := d.RefuseUnfinishedRepair(); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// A source is the files of a data directory, open for reading.
type source struct {
	dir string
	// files is the segments, and before them the checkpoint and the end file if it has them.
	files, segments datadir.Files
	log             *wal.Reader
	// file is nil if the checkpoint is absent, or of no use.
	file *checkpoint.File
	// flaws says what is wrong with the checkpoint, and flawed in which tables.
	flaws  []string
	flawed map[checkpoint.Table]bool
}

func openSource(dir string) (_ *source, err error) {
	s := &source{dir: dir, flawed: make(map[checkpoint.Table]bool)}
	if s.files, err = datadir.List(dir); err != nil {
		return nil, err
	}
	s.segments = s.files.Segments()
	if s.log, err = wal.OpenReader(dir); err != nil {
		return nil, err
	}
	if err := s.openCheckpoint(); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *source) openCheckpoint() (err error) {
	if !s.files.Has(checkpoint.FileName) {
		return nil
	}
	if s.file, err = checkpoint.OpenReadOnly(s.dir); err != nil {
		return s.noteFlaw(err)
	}
	for t := checkpoint.Meta; t <= checkpoint.LastTable; t++ {
		err := s.file.View(func(r checkpoint.Reader) error { return checkpoint.Check(r, t) })
		s.flawed[t] = err != nil
		if err := s.noteFlaw(err); err != nil {
			return err
		}
	}
	s.checkpoint().Scan(checkpoint.Postings, checkpoint.Key{}, func(key checkpoint.Key, value []byte, intact bool) bool {
		if id, _ := stream.Of(key); intact && len(value) == 0 {
			s.flaws, s.flawed[checkpoint.Postings] = append(s.flaws, fmt.Sprintf("a broker has found postings of stream %d damaged", id)), true
		}
		return true
	})
	if salt := store.ReadPosition(s.checkpoint()).Salt; salt != 0 && s.log.Salt() != 0 && salt != s.log.Salt() {
		s.flaws = append(s.flaws, "it belongs to another log")
		s.dropCheckpoint()
	}
	return nil
}

// noteFlaw returns the error unless it is damage to the checkpoint.
func (s *source) noteFlaw(err error) error {
	damage, ok := errors.AsType[*checkpoint.DamageError](err)
	if !ok {
		return err
	}
	if n := len(s.flaws); n == 0 || s.flaws[n-1] != damage.Cause {
		s.flaws = append(s.flaws, damage.Cause)
	}
	return nil
}

func (s *source) checkpoint() *lenient {
	if s.file == nil {
		return new(lenient)
	}
	return &lenient{Store: s.file}
}

func (s *source) dropCheckpoint() {
	if s.file != nil {
		_ = s.file.Close() // only read
	}
	s.file = nil
	clear(s.flawed)
}

// moved says that the files are now in another directory.
func (s *source) moved(dir string) error {
	log, err := wal.OpenReader(dir)
	if err == nil {
		_ = s.log.Close() // only read
		s.dir, s.log = dir, log
	}
	return err
}

func (s *source) close() {
	s.dropCheckpoint()
	_ = s.log.Close() // only read
}

// load reads the checkpoint as a start would, and returns the values that it cannot use.
func (s *source) load() (_ *store.Recovery, unusable []*saved.ValueError, err error) {
	options := store.Options{
		Retained: retained.Caps{MaxMessages: math.MaxInt, MaxBytes: math.MaxInt64}, Clock: clock.System(), Logger: slog.New(slog.DiscardHandler),
	}
	recovery, err := store.Recover(s.checkpoint(), options, func(damage error) error {
		if value, ok := errors.AsType[*saved.ValueError](damage); ok {
			unusable = append(unusable, value)
		}
		return nil // openCheckpoint has noted the rest
	})
	return recovery, unusable, err
}

// A survey is the result of reading a data directory past any damage.
type survey struct {
	*source
	recovery *store.Recovery
	store.Contents
	records int
	decoder record.Decoder
	// spoiled does not keep a broker from starting: it is the unreadable bytes before the
	// checkpoint's position, and unreadable cargo, in the order in which they lie.
	spoiled []spoiled
	findings.History
	mending
	savedObjects
	census
}

type spoiled struct {
	wal.DamageError
	segment uint64
	// message is the one whose cargo lies there, or 0 if nothing tells.
	message uint64
	// costly says that a needed body lies there, or may.
	costly bool
}

// refused reports whether a broker would not start, or would serve other queues than were logged.
func (s *survey) refused() bool { return len(s.Damage)+len(s.flaws)+len(s.miscounts) > 0 }

// damaged reports whether a repair has something to do.
func (s *survey) damaged() bool { return s.refused() || s.lostBodies > 0 }

// takeSurvey returns one that the caller must close.
func takeSurvey(dir string) (*survey, error) {
	src, err := openSource(dir)
	if err != nil {
		return nil, err
	}
	s, err := src.survey()
	if err == nil {
		err = s.takeCensus()
	}
	if err != nil {
		src.close()
		return nil, err
	}
	return s, nil
}

func (s *source) survey() (*survey, error) {
	first, err := s.replay()
	if err != nil || s.file == nil || len(s.flaws) == 0 {
		return first, err
	}
	if segments := s.log.Segments(); first.placed && (len(segments) == 0 || segments[0].ID != 1) {
		return first, nil
	}
	without := *s
	without.file, without.flawed = nil, nil
	second, err := without.replay()
	if err != nil || first.placed && second.Epoch > 0 {
		return first, err
	}
	s.dropCheckpoint()
	second.source = s
	return second, nil
}

func (s *source) replay() (*survey, error) {
	recovery, unusable, err := s.load()
	if err != nil {
		return nil, err
	}
	v := &survey{source: s, recovery: recovery, Contents: recovery.Contents()}
	v.History = findings.NewHistory(v.State.Counters())
	for _, number := range v.State.Sessions() {
		header := record.Session{Number: number}
		if sess := v.State.Session(number); sess != nil {
			header = sess.Header
		}
		v.Define(&header)
	}
	v.beginMending(unusable)
	v.beginObjects(unusable)
	if err := readOlder(s.log, recovery.From.Position, v.readOlder, v.noteSpoiled); err != nil {
		return nil, err
	}
	if err := v.standInForSessions(); err != nil {
		return nil, err
	}
	if err := s.log.Replay(recovery.From.Position, v.readTail, v.noteDamage); err != nil {
		return nil, err
	}
	for _, number := range v.Finish() {
		if err := v.apply(&record.End{Session: number}); err != nil {
			return nil, err
		}
	}
	v.Contents = recovery.Contents()
	return v, nil
}

// apply applies a record that is not in the log, and has no body.
func (s *survey) apply(r record.Record) error {
	return s.recovery.Replay(wal.Place{}, r.Append(nil), nil)
}

// decode returns nil for a record that does not decode, of which it tells damaged.
func (s *survey) decode(item *wal.Replayed, damaged func(*wal.DamageError)) (record.Record, error) {
	r, err := s.decoder.Decode(item.Head)
	switch {
	case errors.Is(err, record.ErrNewerFormat):
		return nil, err
	case err != nil:
		damaged(findings.BadRecord(s.dir, item.Place, err))
		return nil, nil
	}
	s.records++
	if _, err := item.Cargo(); err != nil {
		damage, ok := errors.AsType[*wal.DamageError](err)
		if !ok {
			return nil, err
		}
		body, _ := record.DecodeBody(item.Head)
		s.spoiled = append(s.spoiled, spoiled{DamageError: *damage, segment: item.Place.Segment, message: body.Number})
	}
	return r, nil
}

func (s *survey) readOlder(item *wal.Replayed) error {
	r, err := s.decode(item, s.noteSpoiled)
	if r == nil {
		return err
	}
	return s.mend(r)
}

func (s *survey) readTail(item *wal.Replayed) error {
	if s.Torn() {
		return nil
	}
	r, err := s.decode(item, s.noteDamage)
	if r == nil {
		return err
	}
	if s.seeking && !s.beginsTail(r) {
		return nil
	}
	s.Note(r)
	if objects, ok := r.(record.Objects); ok {
		s.noteTailObjects(objects)
	}
	for _, number := range s.TakeUnknown() {
		if err := s.apply(standIn(number)); err != nil {
			return err
		}
	}
	head := item.Head
	if p, ok := r.(*record.Progress); ok && len(p.Added) > 0 && (s.Epoch > 0 || s.lostHeaders[p.Session]) {
		head = freeingIDs(p).Append(nil)
	}
	return s.recovery.Replay(item.Place, head, item.Cargo)
}

func (s *survey) noteSpoiled(damage *wal.DamageError) {
	s.spoiled = append(s.spoiled, spoiled{DamageError: *damage, segment: findings.SegmentOf(damage)})
}

func (s *survey) noteDamage(damage *wal.DamageError) {
	// Until the tail has been found, what is missing shows in the numbers of the commits.
	if !s.seeking || damage.Tail || findings.InEndFile(damage) {
		s.NoteDamage(damage, s.segments)
	}
}

// freeingIDs makes p finish any flights that still have the ids which it gives
// out. An id is reused only once it is free, so the record of that was lost.
func freeingIDs(p *record.Progress) *record.Progress {
	for _, f := range p.Added {
		p.Done = append(p.Done, record.IDs{First: f.ID, Count: uint16(f.Count)})
	}
	return p
}

// standIn defines a session whose own record is lost, so that those which name it have their effect.
// No client has such an id. A later record may give the real one, and else the session is ended.
func standIn(number uint64) *record.Session {
	return &record.Session{Number: number, ClientID: fmt.Sprintf("\x00%d", number), Durable: true}
}
