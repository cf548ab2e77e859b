package browser

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/codec"
)

func TestRetainedBrowser(t *testing.T) {
	b := serve(t)
	publisher := b.publisher()
	publisher.retain("on", numbered("site/big/%03d/state", 0, 250)...)
	publisher.retain("two\nlines", "/rooted", "site", "site/", "site/big", "site/big-top", "site/small/state")
	publisher.retain("\xff\x00\x10", "site/binary")
	publisher.retain(strings.Repeat("\x01", 1<<20), "site/huge")
	p := b.console()
	p.failures = []string{"status of 400", "status of 404"}

	p.click("header a", "Retained")
	p.click("main a", "site/")
	p.seeOnly(firstColumn, "empty", "big", "big-top", "big/", "binary", "huge", "small/")
	p.see("tbody", "hex ff 00 10")
	p.see("tbody", `two\nlines`)
	p.click("tbody a", "big/")
	p.seeOnly(firstColumn, numbered("%03d/", 0, 50)...)
	p.click("main a", "Next")
	p.seeOnly(firstColumn, numbered("%03d/", 50, 100)...)
	p.click(".levels a", "All topics")
	p.click("tbody a", "empty/")
	p.seeOnly(firstColumn, "rooted")

	p.fill("#filter", "site/#/state"+enterKey)
	p.see("main .problem", "is not valid")
	p.fill("#filter", "site/big/+/state"+enterKey)
	p.click("main a", "Next")
	p.seeOnly(firstColumn, numbered("site/big/%03d/state", 50, 100)...)
	p.visit("value", "topic", "site/huge")
	p.see(card("Payload"), "1 MiB; only the start is shown")

	watcher := b.connect(persistent("watcher"), "site/small/state")
	watcher.expect(codec.PUBLISH)
	p.visit("retained", "filter", "site/+/state")
	p.click("tbody a", "site/small/state")
	p.seeOnly("pre", "two\nlines")
	p.act("main", "Delete", "Deleted the retained value.")
	p.see("main", "This topic has no retained value.")
	if payload := watcher.expect(codec.PUBLISH).Publish.Payload; len(payload) != 0 {
		t.Errorf("the deletion was delivered as %q", payload)
	}
}
