package auth

import (
	"context"
	"crypto/rand"
	"math"
)

// Most returns how many hashes run at once.
func (h *Hasher) Most() int { return h.most }

// Run calls hash in a turn of its own, for work that is no login. All such work together delays
// logins as one client would.
func (h *Hasher) Run(ctx context.Context, hash func()) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	w := &waiter{told: make(chan verdict, 1)}
	_, _ = rand.Read(w.attempt[:]) // never fails
	const nobodys = "\x00"         // no address, user name or fingerprint
	h.join(w, [traits]string{nobodys, nobodys, nobodys})
	if _, err := h.await(ctx, w, math.MaxInt64, func() bool { return false }); err != nil {
		return err
	}
	defer h.finish(w.attempt, undecided)
	hash()
	return nil
}
