// Soak runs weir under a steady churn of connections, sessions, subscriptions and
// topics. It exits with 1 if a message is lost, if memory, disk, goroutines or
// descriptors grow after the warm-up, or if anything is left once the clients have
// gone and their sessions have expired.
//
// Run it from inside the module:
//
//	go run ./tools/soak -duration 20m
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

func main() {
	opts := options{scenes: scenes, settle: weirproc.Patience, progress: os.Stderr}
	flag.DurationVar(&opts.duration, "duration", 20*time.Minute, "how long the churn lasts; the first quarter is the warm-up")
	// At a lower rate, the route cache fills and empties too seldom for its floor to show.
	flag.IntVar(&opts.rate, "rate", 120, fmt.Sprintf("scenes started a second, up to %d; each has two or three new clients", maxRate))
	flag.IntVar(&opts.nodes, "nodes", 1, "above 1, the size of a cluster over which the clients are spread")
	flag.Uint64Var(&opts.seed, "seed", uint64(time.Now().UnixNano()), "seed of the clients' choices")
	flag.StringVar(&opts.binary, "weir", "", "the weir binary; by default it is built")
	keep := flag.Bool("keep", false, "keep the data and the heap profiles of a run that passes, too")
	flag.Func("set", "a broker setting, as `KEY=VALUE`; may be repeated", func(setting string) error {
		opts.settings = append(opts.settings, setting)
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 || opts.duration < time.Second || opts.rate < 1 || opts.rate > maxRate || opts.nodes < 1 || opts.nodes > 5 {
		fmt.Fprintf(os.Stderr, "soak takes only flags, a duration of 1s or more, 1 to 5 nodes, and a rate from 1 to %d\n", maxRate)
		flag.Usage()
		os.Exit(2)
	}
	if err := runAndReport(opts, *keep); err != nil {
		fmt.Fprintf(os.Stderr, "soak: seed %d: %v\n", opts.seed, err)
		os.Exit(1)
	}
}

func runAndReport(opts options, keep bool) (err error) {
	opts.dir, opts.binary, err = weirproc.Prepare("soak", opts.binary)
	if err != nil {
		return err
	}
	result, err := run(opts)
	if err == nil {
		fmt.Printf("seed %d\n%v", opts.seed, result)
		err = result.verdict()
	}
	kept := "the data and the heap profiles are kept in " + opts.dir
	if err != nil {
		return fmt.Errorf("%w\n%s", err, kept)
	}
	if keep {
		fmt.Println(kept)
		return nil
	}
	return os.RemoveAll(opts.dir)
}
