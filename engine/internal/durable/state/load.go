package state

import (
	"errors"
	"maps"
	"slices"

	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/state/saved"
)

// Load fills a new state from a checkpoint. It tells damaged of each *saved.ValueError, and of each
// *checkpoint.DamageError for a table, and goes on without what is lost unless that returns an error.
func (s *State) Load(r checkpoint.Reader, damaged func(error) error) error {
	var in record.Decoder
	streams := make(map[uint64]*postings)
	for _, part := range []struct {
		table  checkpoint.Table
		decode func(key uint64) error
	}{
		{checkpoint.Meta, func(key uint64) error {
			if key != MetaKey {
				in.Rest = nil
				return nil
			}
			return s.decodeMeta(&in)
		}},
		{checkpoint.Streams, func(id uint64) error {
			streams[id], s.lastStream = decodeStream(id, &in), max(s.lastStream, id)
			return nil
		}},
		{checkpoint.Sessions, func(number uint64) error { return s.decodeSession(number, &in) }},
		{checkpoint.Subscriptions, func(number uint64) error {
			if s.sessions[number] == nil {
				// A repair may yet find out whose they are.
				_ = s.decodeIntervals(s.session(number), streams, &in)
				return errors.New("its session is missing")
			}
			return s.decodeIntervals(s.sessions[number], streams, &in)
		}},
		{checkpoint.Wills, func(uint64) error {
			in.Rest = nil // saved.ReadWill reads it
			return nil
		}},
		{checkpoint.Objects, func(uint64) error {
			in.Object() // Objects reads it again
			return nil
		}},
		{checkpoint.Retained, func(number uint64) error {
			topic, summary, ok := saved.DecodeValue(number, in.Rest)
			if !ok {
				return saved.ErrMalformed
			}
			in.Rest = nil
			s.changes.removeValue(s.values.Put(topic, nil, summary))
			return nil
		}},
	} {
		if err := saved.LoadTable(r, part.table, &in, part.decode, damaged); err != nil {
			return err
		}
	}
	for _, sess := range s.sessions {
		sess.reported = sess.arrived()
		s.noteWindow(sess)
	}
	s.streamCount = len(streams)
	if s.cluster != nil {
		s.survey()
	}
	for _, id := range slices.Sorted(maps.Keys(streams)) {
		if st := streams[id]; st.mustTrim || len(st.intervals) == 0 {
			s.trimLater(st)
		}
	}
	return nil
}
