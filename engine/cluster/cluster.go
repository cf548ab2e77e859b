// Package cluster runs a broker as one node of a cluster. It is apart from package engine because it links etcd.
//
// A node's broker stops when it is cut off from the others, or needs their data in place of its own.
// [Run] then starts another, which joins again.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/weirmq/weir/engine"
	"github.com/weirmq/weir/engine/internal/base/setting"
	"github.com/weirmq/weir/engine/internal/cluster/etcd"
	"github.com/weirmq/weir/engine/internal/cluster/node"
	"github.com/weirmq/weir/engine/internal/durable/log"
	"github.com/weirmq/weir/engine/internal/durable/state"
	"github.com/weirmq/weir/engine/internal/durable/store"
	"github.com/weirmq/weir/engine/logqueue"
)

const (
	// rejoinPause keeps a node that fails at once from spinning.
	rejoinPause = 200 * time.Millisecond
	// donorPatience is how long a damaged store waits for a copy while peers answer that they have none to give.
	donorPatience = 30 * time.Second
	// stopPatience is how long a node whose etcd has failed has to stop in order.
	stopPatience = 5 * time.Second
)

// Run serves as the node that cfg.Cluster describes, until ctx ends or the node fails for good. Nodes may be
// started in any order: each waits for the others. After an error the program should end, since an etcd that has
// failed cannot be cleared out of it.
//
// It calls started with each broker, which admits clients once it has reached a majority. started may return
// at once, or use the broker until its Done is closed or ctx has ended. It must not close the broker.
func Run(ctx context.Context, cfg engine.Config, started func(*engine.Broker)) (err error) {
	if cfg.Cluster.Listen == "" {
		return &engine.SettingError{Key: "cluster.listen", Cause: "is needed to run a cluster's node"}
	}
	if err := cfg.Validate(); err != nil {
		return err
	}
	logQueue := logqueue.New(cmp.Or(cfg.Logger, slog.Default()).Handler())
	defer logQueue.Flush()
	r := runner{logger: slog.New(logQueue)}
	r.member, err = etcd.Open(etcd.Options{
		Listen: cfg.Cluster.Listen, Advertise: cfg.Cluster.Advertise, Peers: cfg.Cluster.Peers, SecretFile: cfg.Cluster.SecretFile,
		DataDir: cfg.Store.Dir, Logger: r.logger,
	})
	if bad, ok := errors.AsType[*setting.Error](err); ok {
		return (*engine.SettingError)(bad)
	} else if err != nil {
		return err
	}
	r.process = &node.Process{Member: r.member, Timing: node.DefaultTiming, Life: ctx}
	cfg.Cluster.Process = r.process
	ended := make(chan error, 1)
	go func() { ended <- cmp.Or(r.run(ctx, cfg, started), r.member.Close()) }()
	select {
	case err := <-ended:
		return err
	case <-r.member.Done():
	}
	select {
	case err := <-ended:
		return err
	case <-time.After(stopPatience): // etcd has failed with a lock held, and whoever wants that waits for good
		return r.member.Err()
	}
}

type runner struct {
	logger  *slog.Logger
	member  *etcd.Member
	process *node.Process
}

// run starts one broker after another.
func (r *runner) run(ctx context.Context, cfg engine.Config, started func(*engine.Broker)) error {
	for {
		broker, err := engine.Start(cfg)
		if err == nil {
			err, cfg = r.serve(ctx, broker, started), broker.Config()
		}
		switch {
		case ctx.Err() != nil && (errors.Is(err, ctx.Err()) || isPassing(err)):
			return nil
		case ctx.Err() != nil || err == nil:
			return err
		case !r.prepareRejoin(ctx, err):
			return cmp.Or(r.member.Err(), err)
		}
		r.process.Rejoins.Add(1)
		time.Sleep(rejoinPause)
	}
}

// serve returns what the broker has stopped with.
func (r *runner) serve(ctx context.Context, broker *engine.Broker, started func(*engine.Broker)) error {
	go func() {
		select {
		case <-r.member.Done():
			_ = broker.Close() // reported below
		case <-broker.Done():
		}
	}()
	started(broker)
	select {
	case <-ctx.Done():
	case <-broker.Done():
	}
	err := broker.Close()
	return cmp.Or(r.member.Err(), err)
}

// isPassing reports whether a broker has stopped for a cause that leaves its node as good as it was.
func isPassing(err error) bool {
	return errors.Is(err, node.ErrCutOff) || errors.Is(err, node.ErrFenced) || errors.Is(err, node.ErrWorn)
}

// prepareRejoin reports whether another broker can start after one has stopped for a cause.
func (r *runner) prepareRejoin(ctx context.Context, cause error) bool {
	switch {
	case isPassing(cause) && r.member.Err() == nil:
		r.logger.Warn("this node has sent its clients away, and joins again once it can", "cause", cause.Error())
	case errors.Is(cause, log.ErrBadEntry), errors.Is(cause, etcd.ErrDamaged) && r.member.Err() == nil:
		r.logger.Error("this node's copy of the cluster's log is damaged; it joins again as a new node", "cause", cause.Error())
		r.member.DiscardAll()
	case r.member.Err() != nil:
		return false
	case errors.Is(cause, log.ErrTrimmed), errors.Is(cause, state.ErrDiverged):
		r.logger.Warn("this node takes a copy of a peer's store", "cause", cause.Error())
		r.member.DiscardStore()
	case !errors.Is(cause, store.ErrDamaged) && !store.IsDamage(cause):
		return false
	case r.awaitDonor(ctx, cause):
		r.logger.Error("this node's store is damaged; it takes a copy of a peer's", "cause", cause.Error())
		r.member.DiscardStore()
	case errors.Is(cause, store.ErrDamaged) && ctx.Err() == nil && r.member.Err() == nil:
		r.logger.Error("this node's store is damaged, and no peer has one to give; it goes on without what it cannot read", "cause", cause.Error())
	default:
		return false
	}
	return true
}

// awaitDonor waits for as long as no peer answers. The node could serve nobody meanwhile, and if it went on it
// would later drop, for the whole cluster, a message that the others have.
func (r *runner) awaitDonor(ctx context.Context, damage error) bool {
	tell := sync.OnceFunc(func() {
		r.logger.Error("this node's store is damaged, and it waits for a peer that has one to give", "cause", damage.Error())
	})
	for since := time.Now(); time.Since(since) < donorPatience && ctx.Err() == nil && r.member.Err() == nil; time.Sleep(rejoinPause) {
		found, answered := r.process.FindDonor()
		if found {
			return true
		}
		if tell(); !answered {
			since = time.Now()
		}
	}
	return false
}
