package admin

import (
	"strings"
	"testing"

	"github.com/weirmq/weir/tools/manual"
)

func TestReferenceHasEveryRoute(t *testing.T) {
	d := readDescription(t)
	lines := []string{"| route | role | parameters | does |", "| --- | --- | --- | --- |"}
	for _, r := range routes {
		var parameters []string
		for _, name := range r.query {
			if name != "id" && name != "name" { // which stand in for a path's segment
				parameters = append(parameters, "`"+name+"`")
			}
		}
		summary := d.Paths[r.path][strings.ToLower(r.method)].Summary
		lines = append(lines, manual.Row("`"+r.method+" "+r.path+"`", r.role.String(), strings.Join(parameters, ", "), summary))
	}
	manual.Generate(t, "docs/reference/api.md", "routes", lines)
}
