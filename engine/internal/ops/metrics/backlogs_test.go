package metrics

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/engine/api"
	"github.com/weirmq/weir/engine/internal/ops/operator"
)

func TestAgesDoNotGrowWithTheAgeOfTheirSurvey(t *testing.T) {
	began := time.Now().Add(-time.Hour)
	published := began.Add(-2 * time.Second)
	p := page{new(bytes.Buffer)}
	p.backlogs(&operator.Survey{Began: began, OldestAt: &published, Named: []api.Summary{{ClientID: "archiver", OldestAt: &published}}})
	for _, line := range []string{"weir_backlog_max_age_seconds 2", `weir_session_backlog_age_seconds{client_id="archiver"} 2`} {
		if !strings.Contains(p.String(), "\n"+line+"\n") {
			t.Errorf("no line %q in:\n%s", line, p)
		}
	}
}
