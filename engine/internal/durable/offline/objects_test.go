package offline

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/weirmq/weir/engine/internal/base/message"
	"github.com/weirmq/weir/engine/internal/durable/checkpoint"
	"github.com/weirmq/weir/engine/internal/durable/datadir"
	"github.com/weirmq/weir/engine/internal/durable/record"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/wal"
)

func put(kind record.ObjectKind, name, value string) record.Objects {
	return record.Objects{{Kind: kind, Name: name, Value: []byte(value)}}
}

// repairedObjects repairs a store, and returns the report and the objects that a start then finds.
func repairedObjects(t *testing.T, dir string) (report string, objects []string) {
	t.Helper()
	var out strings.Builder
	expectError(t, Verify(dir, io.Discard), "weir store repair")
	must(t, Repair(dir, &out))
	s, err := openStore(dir)
	must(t, err)
	must(t, s.Objects(func(o record.Object) { objects = append(objects, fmt.Sprintf("%v %s=%s", o.Kind, o.Name, o.Value)) }))
	must(t, s.Close())
	slices.Sort(objects)
	return out.String(), objects
}

func wantObjects(t *testing.T, got []string, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("objects (-want +got):\n%s", diff)
	}
}

func TestObjectsAreCountedAndDumpedWithoutTheirHashes(t *testing.T) {
	dir, _ := writeLog(t, commit{
		mark, put(record.UserObject, "dev\x1b", "secret"), put(record.TokenObject, "ci", "secret"), put(record.BanObject, "user=a", "{}"),
		put(record.RoleObject, "old", "rules"), put(record.RoleObject, "old", ""),
	})
	takeCheckpoint(t, dir)
	var report, text, objects strings.Builder
	must(t, Verify(dir, &report))
	must(t, Dump(dir, &text, false))
	must(t, Dump(dir, &objects, true))
	expectParts(t, report.String(), "\nholds: 1 user, 0 roles, 1 ban, 1 token\n")
	expectParts(t, text.String(), ` kind=object type=user name="dev\x1b" bytes=6`+"\n", ` kind=object type=ban name="user=a" bytes=2 value="{}"`+"\n",
		` kind=objects objects=[{type=token name="ci" bytes=6}]`, ` kind=objects objects=[{type=role name="old" deleted=true}]`)
	expectParts(t, objects.String(), `"kind":"object","type":"token","name":"ci","bytes":6}`)
	if all := text.String() + objects.String(); strings.Contains(all, "secret") {
		t.Errorf("a hash is shown:\n%s", all)
	}
}

func TestRepairKeepsObjectsAndNamesThoseBeforeAHole(t *testing.T) {
	dir, places := writeLog(t,
		commit{mark, put(record.TokenObject, "leaked", "1"), put(record.UserObject, "a", "1"), put(record.UserObject, "b", "1")},
		commit{put(record.TokenObject, "leaked", ""), put(record.BanObject, "user=a", "1")},
		commit{put(record.UserObject, "b", "2")})
	spoil(t, dir, places[1])
	report, objects := repairedObjects(t, dir)
	wantObjects(t, objects, "token leaked=1", "user a=1", "user b=2")
	expectParts(t, report, `1 user that the lost part may have changed or deleted: "a"`+"\n", `1 token that the lost part may have changed or deleted: "leaked"`,
		"a ban can be gone, and a deleted token", "saved: 2 users, 0 roles, 0 bans, 1 token")
}

func TestRepairOfAMessageLeavesObjectsBeyondDoubt(t *testing.T) {
	var users record.Objects
	for i := range 3*objectsPerRecord + 1 {
		users = append(users, put(record.UserObject, fmt.Sprint(i), "hash")...)
	}
	dir, places := writeLog(t, append(backlog(), commit{users})...)
	takeCheckpoint(t, dir)
	spoil(t, dir, places[3])
	if report, objects := repairedObjects(t, dir); len(objects) != len(users) || strings.Contains(report, "a ban can be gone") {
		t.Errorf("%d objects are left:\n%s", len(objects), report)
	}
}

type idleShards struct{}

func (idleShards) Wake(int) {}

func (idleShards) Post(int, []message.Delivery, int64) []message.Delivery { return nil }

func TestRepairOfObjectsThatTheCheckpointHasLost(t *testing.T) {
	commits := backlog()
	// The first segment, which is removed, has the only records of these. A later one has those of the rest.
	commits[0] = append(commits[0], put(record.BanObject, "early", "spoil-1"), put(record.UserObject, "sound", "1"))
	commits = append(commits, commit{
		put(record.UserObject, "late", "older"), put(record.UserObject, "late", "spoil-2"), put(record.TokenObject, "revoked", "spoil-3"),
		put(record.TokenObject, "gone", "1"), put(record.TokenObject, "gone", ""),
	})
	dir, _ := writeLog(t, commits...)
	takeCheckpoint(t, dir)
	options := storeOptions
	options.Log.Shards = 1
	s, err := store.Open(dir, options)
	must(t, err)
	s.Log().Start(idleShards{})
	must(t, s.PutObjects(put(record.TokenObject, "revoked", "")...))
	killed := t.TempDir()
	must(t, os.CopyFS(killed, os.DirFS(dir)))
	must(t, s.Close())
	must(t, os.Remove(filepath.Join(killed, wal.SegmentName(1))))
	spoiled := strings.ReplaceAll(contents(t, killed)[checkpoint.FileName], "spoil-", "SPOIL-")
	must(t, os.WriteFile(filepath.Join(killed, checkpoint.FileName), []byte(spoiled), datadir.FileMode))

	report, objects := repairedObjects(t, killed)
	wantObjects(t, objects, "user late=spoil-2", "user sound=1")
	expectParts(t, report, "lost: 1 of the users, roles, bans and tokens", "a ban can be gone",
		`1 user taken from older records, which may have been changed or deleted since: "late"`)
}
