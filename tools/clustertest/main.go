// Clustertest runs clusters of three weir processes behind proxies, and strikes them with faults while clients move
// between the nodes. It exits with 1 if the clients' history shows a broken promise, if a node exits without
// cause, or if a cluster does not come back.
//
// Run it from inside the module:
//
//	go run ./tools/clustertest -faults 500 -clusters 8 -seed 1
package main

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

func main() {
	opts := options{progress: os.Stderr}
	count := flag.Int("faults", 60, "how many faults, in all clusters together")
	clusters := flag.Int("clusters", 4, "how many independent clusters run at once")
	flag.Uint64Var(&opts.seed, "seed", uint64(time.Now().UnixNano()), "seed of the schedule of faults")
	flag.DurationVar(&opts.pause, "pause", defaultPause, "about how long a client rests between two bursts")
	flag.DurationVar(&opts.within, "within", 0, "begin no fault after so long, and check what there is; 0 is no limit")
	flag.StringVar(&opts.binary, "weir", "", "the weir binary; by default it is built")
	flag.BoolVar(&opts.plant, "plant", false, "put a relay before one node that acknowledges a publish and swallows it, to see the test fail")
	keep := flag.Bool("keep", false, "keep the data and the logs also if all is well")
	var only []fault
	flag.Func("only", "strike only with this `FAULT`; may be repeated", func(name string) error {
		i := slices.IndexFunc(faults, func(f fault) bool { return f.name == name })
		if i < 0 {
			return fmt.Errorf("it is none of %s", strings.Join(faultNames(), ", "))
		}
		only = append(only, faults[i])
		return nil
	})
	flag.Parse()
	if flag.NArg() > 0 || *clusters < 1 || *count < 1 || opts.pause < 0 || opts.within < 0 {
		flag.Usage()
		os.Exit(2)
	}
	if only == nil {
		only = faults
	}
	opts.schedules = schedule(only, *count, min(*clusters, *count), opts.seed)
	if err := runAndReport(opts, *keep); err != nil {
		fmt.Fprintf(os.Stderr, "clustertest: seed %d: %v\n", opts.seed, err)
		os.Exit(1)
	}
}

func runAndReport(opts options, keep bool) (err error) {
	opts.dir, opts.binary, err = weirproc.Prepare("clustertest", opts.binary)
	if err != nil {
		return err
	}
	result := run(opts)
	fmt.Printf("%-38s %d\n%v", "seed", opts.seed, result)
	if err := result.verdict(); err != nil {
		return fmt.Errorf("%w\nthe data and the logs are kept in %s", err, opts.dir)
	}
	if keep {
		fmt.Println("the data and the logs are kept in", opts.dir)
		return nil
	}
	return os.RemoveAll(opts.dir)
}
