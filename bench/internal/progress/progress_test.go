package progress

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestMeter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output strings.Builder
		meter := Meter{Output: &output, Total: 4}
		meter.Follow("quick", func() string { return "done" })
		meter.Skip()
		meter.Follow("slow", func() string {
			time.Sleep(25 * time.Second) // on the bubble's clock
			return "done"
		})
		meter.Follow("interrupted", func() string { return "" })
		const want = "[1/4] quick: done\n[3/4] slow: running for 10s\n[3/4] slow: running for 20s\n[3/4] slow: done\n"
		if got := output.String(); got != want {
			t.Errorf("got\n%swant\n%s", got, want)
		}
	})
}
