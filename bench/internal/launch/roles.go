//go:build linux

package launch

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"
)

// readyInterval is the pause between two asks whether the admin API is open.
const readyInterval = 20 * time.Millisecond

// storeUser gives Weir its one user, with a role such as a fleet has: a grant for all, a denial
// within that, and rules for each user and each client.
func (p *Process) storeUser(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	ctl := func(arguments ...string) error {
		command := exec.CommandContext(ctx, p.broker.Path, append([]string{"ctl", "--admin", p.admin.String(), "--data", p.data()}, arguments...)...)
		command.Env = []string{}
		if output, err := command.CombinedOutput(); err != nil {
			return fmt.Errorf("weir ctl %s: %w: %s", arguments[0], err, strings.TrimSpace(string(output)))
		}
		return nil
	}
	for ctl("status") != nil && ctx.Err() == nil { // the API opens after the listener
		time.Sleep(readyInterval)
	}
	err := ctl("roles", "set", "device", "--readwrite", "fleet/#", "--deny", "fleet/+/secret", "--read", "users/%u/#", "--write", "clients/%c/#")
	if err != nil {
		return err
	}
	return ctl("users", "import", p.passwordFile(), "--role", "device")
}
