package users

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/weirmq/weir/engine/internal/access/passwords"
)

func newUser(t *testing.T, password string) *User {
	t.Helper()
	hash, err := passwords.NewHash("pbkdf2", []byte(password))
	if err != nil {
		t.Fatal(err)
	}
	secret, err := passwords.ParseSecret(hash)
	if err != nil {
		t.Fatal(err)
	}
	return &User{Secret: secret}
}

func TestWhatIsKnownOfAPasswordOutlastsOtherChanges(t *testing.T) {
	d := NewDirectory()
	put := func(name string, u *User) {
		draft := d.Draft()
		draft.PutUser(name, u)
		draft.Commit()
	}
	attempt := func(name, password string) *passwords.Attempt {
		return passwords.Sources{Store: d.Now()}.Attempt(name, []byte(password))
	}
	ann := newUser(t, "right")
	put("ann", ann)
	if attempt("ann", "right").Remembered() || attempt("bob", "right").Verify() || !attempt("ann", "right").Verify() {
		t.Fatal("the password must match for ann alone, and only once it has been hashed")
	}
	wrong, unknown := attempt("ann", "next").Fingerprint(), attempt("bob", "right").Fingerprint()
	put("bob", ann)
	put("ann", &User{Secret: ann.Secret, ClientID: "%u"})
	if !attempt("ann", "right").Remembered() || attempt("ann", "next").Fingerprint() != wrong {
		t.Error("a match or a failure has been forgotten")
	}
	put("ann", newUser(t, "next"))
	if attempt("ann", "right").Remembered() || attempt("ann", "next").Fingerprint() == wrong || attempt("bob", "right").Fingerprint() == unknown {
		t.Error("a match or a failure has outlasted its hash")
	}
}

func TestAUserTakesUnder350BytesAndAChangeCopiesFewOfThem(t *testing.T) {
	const count = 20_000
	model := newUser(t, "p")
	model.SetRoles([]string{"device"})
	value := EncodeUser(model)
	heap := func() (stats runtime.MemStats) {
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats
	}
	d, before := NewDirectory(), heap()
	draft := d.Draft()
	for i := range count {
		if err := draft.LoadUser(fmt.Sprintf("device-%06d", i), value); err != nil {
			t.Fatal(err)
		}
	}
	draft.Commit()
	loaded := heap()
	changed := d.Draft()
	changed.DeleteUser("device-000007")
	each, copied := (loaded.HeapAlloc-before.HeapAlloc)/count, heap().TotalAlloc-loaded.TotalAlloc
	t.Logf("a user takes %d bytes, and a change allocates %d", each, copied)
	if each > 350 || copied > 32<<10 {
		t.Error("that is too much")
	}
	if d.Now().User("device-000007") == nil || d.Now().HolderCount("device") != count || changed.HolderCount("device") != count-1 {
		t.Error("a draft must change itself, and not what is in force")
	}
}

func TestAMalformedValueIsRefused(t *testing.T) {
	draft := NewDirectory().Draft()
	for _, value := range []string{"", "\x09", "\x01read", "\x01plain\x00", "\x03\x00"} {
		if draft.LoadUser("u", []byte(value)) == nil || draft.LoadRole("r", []byte(value)) == nil {
			t.Errorf("%q was taken", value)
		}
	}
}
