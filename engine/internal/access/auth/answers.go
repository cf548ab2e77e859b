package auth

import (
	"crypto/sha256"
	"sync"
	"time"
)

const (
	// maxAnswerMemory bounds an answerCache.
	maxAnswerMemory = 64 << 20
	// answerOverhead is what a cached answer takes beside its names and filters, and nameOverhead
	// what each of those takes beside its text.
	answerOverhead = 256
	nameOverhead   = 48
)

type digest = [sha256.Size]byte

// answerCache keeps the identities that a service has allowed, by the digest of the question.
// It has two generations, and forgets the older one whole when the newer has half of the
// memory, or is as old as an answer may get.
type answerCache struct {
	life     time.Duration
	maxBytes int

	mu           sync.Mutex
	newer, older map[digest]cachedAnswer
	bytes        int
	begun        time.Time
}

type cachedAnswer struct {
	identity *Identity
	until    time.Time
}

// get returns nil if there is no answer, or it is too old.
func (c *answerCache) get(question digest, now time.Time) *Identity {
	c.mu.Lock()
	defer c.mu.Unlock()
	answer, found := c.newer[question]
	if !found {
		answer = c.older[question]
	}
	if !now.Before(answer.until) || answer.identity.Expires != 0 && now.UnixMilli() >= answer.identity.Expires {
		return nil
	}
	return answer.identity
}

func (c *answerCache) put(question digest, id *Identity, now time.Time) {
	if c.life == 0 {
		return
	}
	size := answerOverhead + len(id.User)
	if id.Rights != nil {
		for _, role := range id.Rights.Roles {
			size += nameOverhead + len(role)
		}
		for _, rule := range id.Rights.Rules {
			size += nameOverhead + len(rule.Filter)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newer == nil || c.bytes+size > c.maxBytes/2 || now.Sub(c.begun) >= c.life {
		c.newer, c.older, c.bytes, c.begun = make(map[digest]cachedAnswer), c.newer, 0, now
	}
	c.newer[question] = cachedAnswer{id, now.Add(c.life)}
	c.bytes += size
}
