package auth

import (
	"testing"
	"time"
)

func TestTheCacheOfAnswersIsBoundedInTimeAndSize(t *testing.T) {
	c, now, id := answerCache{life: time.Minute, maxBytes: 20 * answerOverhead}, time.Now(), new(Identity)
	for i := range byte(100) {
		c.put(digest{i}, id, now)
		if held := len(c.newer) + len(c.older); held > 20 || c.get(digest{i - min(i, 9)}, now) != id {
			t.Fatalf("after %d answers it holds %d, or lacks a recent one", i+1, held)
		}
	}
	if c.get(digest{99}, now.Add(time.Minute-1)) != id || c.get(digest{99}, now.Add(time.Minute)) != nil {
		t.Error("an answer does not last for just its minute")
	}
}
