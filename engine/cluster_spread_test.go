package engine_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestTheProtocolHoldsWithClientsSpreadOverThreeNodes(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("protocol_*_test.go") // the pattern is valid
	var names []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, found := range regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllSubmatch(source, -1) {
			names = append(names, string(found[1]))
		}
	}
	output, err := exec.CommandContext(t.Context(), os.Args[0], "-spread", "-test.v", "-test.parallel=4", "-test.run=^("+strings.Join(names, "|")+")$").CombinedOutput()
	if passed := strings.Count("\n"+string(output), "\n--- PASS"); err != nil || passed < len(names)*9/10 || passed == 0 {
		t.Errorf("%d of %d have passed (%v):\n%s", passed, len(names), err, regexp.MustCompile(`(?m)^ *(=== |--- PASS).*\n`).ReplaceAll(output, nil))
	}
}
