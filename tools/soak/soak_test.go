package main

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/weirmq/weir/codec"
	"github.com/weirmq/weir/tools/internal/weirproc"
)

// A few seconds cannot show flatness, so these runs check all else.
func TestSoak(t *testing.T) {
	binary, err := weirproc.Build(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	brief := func(t *testing.T, scenes ...scene) options {
		t.Parallel()
		return options{binary: binary, dir: t.TempDir(), duration: 3 * time.Second, settle: weirproc.Patience, rate: 40, seed: 1, scenes: scenes, progress: io.Discard}
	}

	everyScene := func(t *testing.T, nodes int) {
		opts := brief(t)
		opts.nodes = nodes
		for _, s := range scenes {
			opts.scenes = append(opts.scenes, scene{s.name, min(s.weight, 3), s.play})
		}
		result, err := run(opts)
		if err != nil {
			t.Fatal(err)
		}
		if len(result.played) != len(scenes) || result.delivered == 0 || len(result.leftovers) > 0 {
			t.Errorf("left %q:\n%v", result.leftovers, result)
		}
		for _, g := range gauges {
			if g.level(result.samples) <= 0 {
				t.Errorf("%s was not measured", g.name)
			}
		}
	}
	t.Run("every scene passes and leaves nothing", func(t *testing.T) { everyScene(t, 1) })
	t.Run("and so in a cluster", func(t *testing.T) { everyScene(t, 3) })

	t.Run("a broker that drops is caught", func(t *testing.T) {
		opts := brief(t, scene{"resume", 1, resume})
		opts.duration, opts.settings = weirproc.Patience, []string{"session.max_messages=5", "session.max_inflight=5", "session.max_inflight_v3=5"}
		if _, err := run(opts); !errors.Is(err, errLost) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("state that piles up is caught", func(t *testing.T) {
		opts := brief(t, scene{"hoard", 1, func(s *stage) {
			value := s.messages("state", 1, 512<<10, 1)[0] // so that the heap gains far more than the log's buffer can lose
			value.Retain = true
			s.connect(s.clean("pub", codec.V5)).publish(value)
		}})
		opts.settle = 0
		result, err := run(opts)
		if err != nil {
			t.Fatal(err)
		}
		for _, want := range []string{"live heap grew", "disk grew", "weir_retained_messages"} {
			if err := result.verdict(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q:\n%v", err, want, result)
			}
		}
	})
}
