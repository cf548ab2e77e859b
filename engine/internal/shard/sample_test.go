package shard

import (
	"reflect"
	"testing"
	"time"
)

func TestProbesDoNotPileUpBehindAStuckLoop(t *testing.T) {
	var mailbox []func()
	h := &Hub{shards: []*Shard{{}}, probes: []*probe{{
		run:  func(task func()) { mailbox = append(mailbox, task) },
		take: func() Sample { return Sample{Stalled: 7} },
	}}}
	lags := 0
	for range 5 {
		h.Probe(func(time.Duration) { lags++ })
		if sample, err := h.Sample(0); err != nil || sample.Stuck != 1 || len(mailbox) != 2 {
			t.Fatalf("%d loops are stuck and %d tasks wait, want 1 and 2", sample.Stuck, len(mailbox))
		}
	}
	for _, task := range mailbox {
		task()
	}
	if sample, err := h.Sample(0); err != nil || lags != 1 || sample.Stalled != 7 {
		t.Errorf("got %d lags and %d stalled, want 1 and the last answer, 7", lags, sample.Stalled)
	}
}

func TestSamplesAddEveryFigure(t *testing.T) {
	var part, sum Sample
	var fill func(reflect.Value)
	fill = func(v reflect.Value) {
		switch v.Kind() {
		case reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		case reflect.Array, reflect.Slice:
			for i := range v.Len() {
				fill(v.Index(i))
			}
		default:
			v.Set(reflect.ValueOf(1).Convert(v.Type()))
		}
	}
	part.listener(1)
	fill(reflect.ValueOf(&part).Elem())
	part.Backlog, part.Stuck = 0, 0 // no shard reports these
	if sum.add(&part); !reflect.DeepEqual(sum, part) {
		t.Errorf("got %+v, want %+v", sum, part)
	}
}
