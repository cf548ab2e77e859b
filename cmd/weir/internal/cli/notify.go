package cli

import (
	"log/slog"

	"github.com/coreos/go-systemd/v22/daemon"
)

// A notifier tells the service manager at $NOTIFY_SOCKET, if there is one, what
// the broker is doing. The broker serves on whether or not that works.
type notifier struct{ logger *slog.Logger }

func (n notifier) ready() { n.send(daemon.SdNotifyReady) }

// reloading must be followed by ready, also if the reload fails. The time lets a
// unit of Type=notify-reload tell this reload from an earlier one.
func (n notifier) reloading() {
	n.send(daemon.SdNotifyReloading + "\n" + daemon.SdNotifyMonotonicUsec())
}

func (n notifier) stopping() { n.send(daemon.SdNotifyStopping) }

func (n notifier) send(state string) {
	if _, err := daemon.SdNotify(false, state); err != nil {
		n.logger.Warn("cannot notify the service manager", "state", state, "error", err)
	}
}
