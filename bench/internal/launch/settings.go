//go:build linux

package launch

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Mosquitto started by root changes user unless told not to, and that would
// cancel the signal that ends it when the driver dies. For others "user" has no effect.
const mosquittoSettings = `listener %d %s
allow_anonymous true
user root
set_tcp_nodelay true
persistence false
sys_interval 0
log_dest stderr
log_type error
log_type warning
connection_messages false
max_inflight_messages 65535
max_inflight_bytes 0
max_queued_messages 100000000
max_queued_bytes 0
`

// Without a storage_dir FlashMQ keeps nothing on disk. A thread_count of 0 is one a processor.
const flashMQSettings = `allow_anonymous true
thread_count %d
rlimit_nofile %d
log_level warning
max_qos_msg_pending_per_client 65535
max_qos_bytes_pending_per_client 1073741824
client_max_write_buffer_size 1073741824
listen {
  protocol mqtt
  inet_protocol ip4
  inet4_bind_address %s
  port %d
  tcp_nodelay true
}
`

// site is where one broker process lives.
type site struct {
	directory     string
	listen, admin netip.AddrPort
	pinned        bool
	descriptors   uint64
}

// command writes the broker's settings under s.directory and returns the command that starts it.
func (b Broker) command(s site) (*exec.Cmd, error) {
	// Weir is measured on its defaults, whatever the caller's shell has set.
	environment := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
	file := filepath.Join(s.directory, string(b.Kind)+".conf")
	arguments := []string{"-c", file}
	var settings string
	switch b.Kind {
	case Weir:
		arguments = []string{
			"serve", "--listen", s.listen.String(), "--admin", s.admin.String(),
			"--data", filepath.Join(s.directory, "data"),
		}
	case Mosquitto:
		settings = fmt.Sprintf(mosquittoSettings, s.listen.Port(), s.listen.Addr())
	case FlashMQ:
		threads := 0
		if s.pinned {
			threads = 1
		}
		settings = fmt.Sprintf(flashMQSettings, threads, s.descriptors, s.listen.Addr(), s.listen.Port())
		// FlashMQ keeps its lock file in the home directory.
		environment = append(environment, "HOME="+s.directory)
	}
	if settings != "" {
		if err := os.WriteFile(file, []byte(settings), 0o600); err != nil {
			return nil, err
		}
	}
	command := exec.Command(b.Path, append(arguments, b.Arguments...)...)
	command.Env = environment
	return command, nil
}
