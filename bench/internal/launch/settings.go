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

	"github.com/weirmq/weir/bench/internal/workload"
)

// What a peer may queue for one client: enough never to drop, or else bounded.
const (
	wideMessages, wideBytes       = 65535, 1 << 30
	boundedMessages, boundedBytes = 1000, 4 << 20
)

// Mosquitto started by root changes user unless told not to, and that would
// cancel the signal that ends it when the driver dies. For others "user" has no effect.
const mosquittoCommon = `user root
set_tcp_nodelay true
sys_interval 0
log_dest stderr
log_type error
log_type warning
connection_messages false
max_inflight_messages 65535
`

func (n Needs) mosquittoSettings(s site) string {
	lines := []string{mosquittoCommon + fmt.Sprint("allow_anonymous ", n.User == ""), fmt.Sprint("persistence ", n.Persistence)}
	if n.User != "" {
		lines = append(lines, "password_file "+s.passwordFile())
	}
	if n.Persistence {
		lines = append(lines, "persistence_location "+s.data()+"/", "autosave_interval 0")
	}
	if n.Bounded {
		lines = append(lines, fmt.Sprint("max_queued_messages ", boundedMessages),
			fmt.Sprint("max_queued_bytes ", boundedBytes), fmt.Sprint("max_inflight_bytes ", boundedBytes))
	} else {
		lines = append(lines, "max_queued_messages 100000000", "max_queued_bytes 0", "max_inflight_bytes 0")
	}
	lines = append(lines, fmt.Sprint("listener ", s.listen.Port(), " ", s.listen.Addr()))
	switch n.Transport {
	case workload.TLS:
		lines = append(lines, "certfile "+s.certificateFile(), "keyfile "+s.keyFile())
	case workload.WebSocket:
		lines = append(lines, "protocol websockets", "socket_domain ipv4")
		// Mosquitto 2.0.11 will not start with only a WebSocket listener.
		lines = append(lines, fmt.Sprint("listener ", s.admin.Port(), " ", s.admin.Addr()))
	}
	return strings.Join(lines, "\n") + "\n"
}

func (n Needs) flashMQSettings(s site) string {
	threads, messages, bytes := 0, wideMessages, wideBytes // No count of threads is one a processor.
	if s.pinned {
		threads = 1
	}
	if n.Bounded {
		messages, bytes = boundedMessages, boundedBytes
	}
	lines := []string{
		"log_level warning",
		fmt.Sprint("allow_anonymous ", n.User == ""),
		fmt.Sprint("thread_count ", threads),
		fmt.Sprint("rlimit_nofile ", s.descriptors),
		fmt.Sprint("max_qos_msg_pending_per_client ", messages),
		fmt.Sprint("max_qos_bytes_pending_per_client ", bytes),
		fmt.Sprint("client_max_write_buffer_size ", bytes),
	}
	if n.Persistence {
		lines = append(lines, "storage_dir "+s.data())
	}
	if n.User != "" {
		lines = append(lines, "mosquitto_password_file "+s.passwordFile())
	}
	lines = append(lines, "listen {", "inet_protocol ip4", "tcp_nodelay true",
		fmt.Sprint("inet4_bind_address ", s.listen.Addr()), fmt.Sprint("port ", s.listen.Port()))
	switch n.Transport {
	case workload.TLS:
		lines = append(lines, "protocol mqtt", "fullchain "+s.certificateFile(), "privkey "+s.keyFile())
	case workload.WebSocket:
		lines = append(lines, "protocol websockets")
	default:
		lines = append(lines, "protocol mqtt")
	}
	return strings.Join(lines, "\n") + "\n}\n"
}

func (n Needs) weirArguments(s site) []string {
	arguments := []string{"serve", "--listen", n.url(s), "--admin", s.admin.String(), "--data", s.data()}
	if n.Transport == workload.TLS {
		arguments = append(arguments, "--set", "tls.cert_file="+s.certificateFile(), "--set", "tls.key_file="+s.keyFile())
	}
	if n.Roles {
		arguments = append(arguments, "--set", "auth.users=true")
	} else if n.User != "" {
		arguments = append(arguments, "--set", "auth.password_file="+s.passwordFile())
	}
	if n.StoreBytes > 0 {
		arguments = append(arguments, "--set", fmt.Sprint("store.max_bytes=", n.StoreBytes))
	}
	return append(arguments, s.clusterArguments()...)
}

func (n Needs) url(s site) string {
	if n.Transport == workload.TCP {
		return s.listen.String()
	}
	return string(n.Transport) + "://" + s.listen.String()
}

// site is where one broker process lives.
type site struct {
	directory     string
	listen, admin netip.AddrPort
	pinned        bool
	descriptors   uint64

	// peer is a node's address for the others of its cluster, and peers all of theirs.
	peer  netip.AddrPort
	peers string
}

func (s site) data() string { return filepath.Join(s.directory, "data") }

// command writes the broker's settings under s.directory and returns the command that starts it.
func (b Broker) command(s site) (*exec.Cmd, error) {
	// Weir is measured on its defaults, whatever the caller's shell has set.
	environment := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "WEIR_") })
	file := filepath.Join(s.directory, string(b.Kind)+".conf")
	arguments := []string{"-c", file}
	var settings string
	switch b.Kind {
	case Weir, WeirCluster:
		arguments = b.weirArguments(s)
	case Floor:
		arguments = []string{"floor", "--listen", s.listen.String()}
	case Mosquitto:
		settings = b.mosquittoSettings(s)
	case FlashMQ:
		settings = b.flashMQSettings(s)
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
