package auth_test

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/engine/internal/auth"
	"github.com/weirmq/weir/engine/internal/passwords"
)

func logIn(ctx context.Context, rules *auth.Rules, user, password string) (*auth.Identity, error) {
	id, _, err := rules.Authenticate(ctx, &codec.Connect{UserName: []byte(user), Password: []byte(password)}, auth.Peer{})
	return id, err
}

func oneUser(t *testing.T, user, password string) *passwords.File {
	t.Helper()
	hash, err := passwords.NewHash("pbkdf2", []byte(password))
	if err != nil {
		t.Fatal(err)
	}
	file, err := passwords.Parse("passwd", []byte(user+":"+hash))
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestHashingIsBoundedAndUnknownUsersCostTheSame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rules := &auth.Rules{Passwords: oneUser(t, "alice", "right"), Hashing: make(chan struct{}, 2)}
		if _, err := logIn(t.Context(), rules, "alice", "right"); err != nil {
			t.Fatal(err)
		}
		var hashes atomic.Int32
		finish := make(chan struct{})
		rules.Passwords.Lookup("alice").Matches = func([]byte) bool {
			hashes.Add(1)
			<-finish
			return false
		}
		var logins sync.WaitGroup
		for _, user := range []string{"alice", "nobody", "alice", "nobody", "somebody"} {
			logins.Go(func() {
				if _, err := logIn(t.Context(), rules, user, "wrong"); err == nil {
					t.Errorf("%s got in", user)
				}
			})
		}
		if synctest.Wait(); hashes.Load() != 2 {
			t.Errorf("%d hashes at once", hashes.Load())
		}
		if _, err := logIn(t.Context(), rules, "alice", "right"); err != nil {
			t.Errorf("a remembered password gives %v", err)
		}
		stopped, stop := context.WithCancel(t.Context())
		stop()
		if _, err := logIn(stopped, rules, "alice", "wrong"); !errors.Is(err, context.Canceled) {
			t.Errorf("waiting while the broker stops gives %v", err)
		}
		close(finish)
		if logins.Wait(); hashes.Load() != 5 {
			t.Errorf("%d hashes for 5 logins", hashes.Load())
		}
	})
}

func TestAClaimedNameCountsOnlyWhereNoneIsProved(t *testing.T) {
	open := &auth.Rules{Anonymous: true}
	claimed, err := logIn(t.Context(), open, "admin", "")
	if err != nil || claimed.User != "admin" || open.Revoked(claimed) != "" {
		t.Fatalf("got %+v and %v", claimed, err)
	}
	mixed := &auth.Rules{Anonymous: true, Trust: []*auth.Trust{nil, new(auth.Trust)}}
	if id, err := logIn(t.Context(), mixed, "admin", ""); err != nil || id.User != "" || mixed.Revoked(claimed) == "" {
		t.Errorf("beside a listener with certificates: %+v and %v", id, err)
	}
}

func TestAClientThatGaveUpWaitingCostsNoHash(t *testing.T) {
	rules := &auth.Rules{Passwords: oneUser(t, "alice", "right")}
	synctest.Test(t, func(t *testing.T) {
		rules.Hashing = make(chan struct{}, 1)
		connect := &codec.Connect{UserName: []byte("alice"), Password: []byte("right")}
		gone := auth.Peer{Gone: func() bool { return true }}
		rules.Hashing <- struct{}{}
		time.AfterFunc(time.Second, func() { <-rules.Hashing })
		if _, _, err := rules.Authenticate(t.Context(), connect, gone); !errors.Is(err, io.EOF) {
			t.Errorf("after a long wait: %v", err)
		}
		if _, _, err := rules.Authenticate(t.Context(), connect, gone); err != nil {
			t.Errorf("with no wait: %v", err)
		}
	})
}
