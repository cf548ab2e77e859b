package etcd

// An entry is a value of one key, and its position is the revision that it was put at. The key's version
// counts the entries, so a reader can tell that it has missed none.
//
// etcd holds each request in memory several times, and nothing passes it. So a large entry goes in parts,
// under keys that belong to that one proposal. A last transaction puts a head, which names them, as the
// entry, and deletes them. They can still be read at the revision before, for as long as the head can be asked for.

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"runtime"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
	"golang.org/x/sync/errgroup"

	"github.com/weirmq/weir/engine/internal/durable/log"
)

const (
	partBytes = 1 << 20
	// partsInFlight is few enough that other nodes' entries and raft's heartbeats get between them.
	partsInFlight = 4
	partAttempts  = 3

	// A part's key is partsPrefix, its proposal, "/" and its index.
	partsPrefix = "part/"
	// A head is headMark, the proposal, a space and the entry's size.
	headMark = "\x00in parts\x00"

	// emptyRevision is that of a database in which nothing has been put.
	emptyRevision = 1
)

var logKey = []byte("log")

func partKey(proposal string, index int) []byte {
	return fmt.Appendf(nil, "%s%s/%06d", partsPrefix, proposal, index)
}

// keysUnder returns the range of the keys with a prefix that ends in a slash.
func keysUnder(prefix string) (key, end []byte) {
	return []byte(prefix), []byte(prefix[:len(prefix)-1] + "0")
}

func deleteParts(proposal string) *pb.DeleteRangeRequest {
	key, end := keysUnder(partsPrefix + proposal + "/")
	return &pb.DeleteRangeRequest{Key: key, RangeEnd: end}
}

func (s *server) put(ctx context.Context, key, value []byte) (revision int64, err error) {
	err = s.request(ctx, func(ctx context.Context) error {
		response, err := s.Put(ctx, &pb.PutRequest{Key: key, Value: value})
		revision = response.GetHeader().GetRevision()
		return err
	})
	return revision, err
}

func (s *server) propose(ctx context.Context, entry []byte) error {
	if len(entry) <= partBytes && !bytes.HasPrefix(entry, []byte(headMark)) {
		_, err := s.put(ctx, logKey, entry)
		return err
	}
	proposal := rand.Text()
	begun, err := s.putPart(ctx, proposal, entry, 0)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(partsInFlight)
	for index := 1; index*partBytes < len(entry); index++ {
		group.Go(func() error {
			_, err := s.putPart(groupCtx, proposal, entry, index)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return s.putHead(ctx, proposal, len(entry), begun)
}

// putPart tries again if the cluster has a leader, so that one lost part does not cost all that have passed.
func (s *server) putPart(ctx context.Context, proposal string, entry []byte, index int) (revision int64, err error) {
	part := entry[index*partBytes : min((index+1)*partBytes, len(entry))]
	for range partAttempts {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		if revision, err = s.put(ctx, partKey(proposal, index), part); err == nil || s.leader() == "" {
			break
		}
	}
	return revision, err
}

// putHead makes the parts an entry, unless they have been taken for leftovers. They are deleted together,
// so all are there if the first one has been since the revision begun. A late repeat may have put it back.
func (s *server) putHead(ctx context.Context, proposal string, size int, begun int64) error {
	created := func(result pb.Compare_CompareResult, revision int64) *pb.Compare {
		return &pb.Compare{Key: partKey(proposal, 0), Target: pb.Compare_CREATE, Result: result, TargetUnion: &pb.Compare_CreateRevision{CreateRevision: revision}}
	}
	head := fmt.Appendf(nil, "%s%s %d", headMark, proposal, size)
	return s.request(ctx, func(ctx context.Context) error {
		response, err := s.Txn(ctx, &pb.TxnRequest{
			Compare: []*pb.Compare{created(pb.Compare_GREATER, 0), created(pb.Compare_LESS, begun+1)},
			Success: []*pb.RequestOp{
				{Request: &pb.RequestOp_RequestPut{RequestPut: &pb.PutRequest{Key: logKey, Value: head}}},
				{Request: &pb.RequestOp_RequestDeleteRange{RequestDeleteRange: deleteParts(proposal)}},
			},
		})
		if err == nil && !response.Succeeded {
			return errors.New("the parts of a large entry took too long, and have been cleared")
		}
		return err
	})
}

func (s *server) trim(ctx context.Context, position int64) error {
	if position <= emptyRevision {
		return nil
	}
	return s.request(ctx, func(ctx context.Context) error {
		if _, err := s.Compact(ctx, &pb.CompactionRequest{Revision: position}); !errors.Is(err, mvcc.ErrCompacted) {
			return err
		}
		return nil // another node has trimmed as far
	})
}

func (s *server) next(ctx context.Context, after int64) (int64, []byte, error) {
	after = max(after, emptyRevision)
	for {
		found, known, changed := s.tail.after(after)
		if !known {
			var err error
			if found, err = read(s, func() (*mvccpb.KeyValue, error) { return s.find(after) }); err != nil {
				return 0, nil, err
			}
		}
		switch {
		case found != nil && !bytes.HasPrefix(found.Value, []byte(headMark)):
			return found.ModRevision, found.Value, nil
		case found != nil:
			entry, err := read(s, func() ([]byte, error) { return s.assemble(found) })
			return found.ModRevision, entry, err
		case !known && s.tail.newest.Load() > after && ctx.Err() == nil:
			runtime.Gosched() // the watch hears of an entry an instant before it can be read
			continue
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return 0, nil, ctx.Err()
		case <-s.ctx.Done():
			return 0, nil, context.Cause(s.ctx)
		}
	}
}

// read runs work on the database, which stays open meanwhile.
func read[T any](s *server, work func() (T, error)) (T, error) {
	result, err := guard(s.ctx, s.fault, s.GoAttach, work)
	if errors.Is(err, mvcc.ErrCompacted) {
		err = log.ErrTrimmed
	}
	return result, err
}

// get returns a key as of a revision, or with 0 as of now. A key that did not exist has version 0.
func (s *server) get(key []byte, revision int64, withValue bool) (*mvccpb.KeyValue, error) {
	result, err := s.KV().Range(context.Background(), key, nil, mvcc.RangeOptions{Rev: revision, FastKeysOnly: !withValue})
	if err != nil || len(result.KVs) == 0 {
		return new(mvccpb.KeyValue), err
	}
	return result.KVs[0], nil
}

// find returns the first entry after a position, or nil if this node has none yet.
func (s *server) find(after int64) (*mvccpb.KeyValue, error) {
	for revision := after + 1; ; revision++ {
		indexed, err := s.get(logKey, revision, false)
		switch {
		case errors.Is(err, mvcc.ErrFutureRev):
			return nil, nil
		case err != nil:
			return nil, err
		case after < s.KV().FirstRev():
			return nil, mvcc.ErrCompacted
		case indexed.ModRevision != revision:
			continue
		}
		// The index counts the entries that it has found, and each entry holds its true count.
		stored, err := s.get(logKey, revision, true)
		if err == nil && (stored.ModRevision != revision || stored.Version != indexed.Version) {
			err = fmt.Errorf("%w: the entry at %d is out of sequence", ErrDamaged, revision)
		}
		return stored, err
	}
}

func (s *server) assemble(head *mvccpb.KeyValue) ([]byte, error) {
	damaged := fmt.Errorf("%w: the entry at %d lacks a part", ErrDamaged, head.ModRevision)
	var proposal string
	var size int
	if _, err := fmt.Sscan(string(head.Value[len(headMark):]), &proposal, &size); err != nil || size <= 0 {
		return nil, damaged
	}
	before, count := head.ModRevision-1, (size-1)/partBytes+1
	if last, err := s.get(partKey(proposal, count-1), before, false); err != nil || last.Version == 0 {
		return nil, cmp.Or(err, damaged)
	}
	entry := make([]byte, 0, size)
	for index := range count {
		part, err := s.get(partKey(proposal, index), before, true)
		if err != nil {
			return nil, err
		}
		entry = append(entry, part.Value...)
	}
	if len(entry) != size {
		return nil, damaged
	}
	return entry, nil
}
