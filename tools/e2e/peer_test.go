package e2e

import (
	"cmp"
	"fmt"
	"net"
	"os/exec"
	"os/user"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/weirmq/weir/tools/internal/weirproc"
)

// peer is Mosquitto on a loopback port, as a broker that can only be dialled.
type peer struct {
	*broker
	conf    string
	command *exec.Cmd
}

// freeAddress holds a port until the test ends, so that no other socket is given it before a server listens there.
func freeAddress(t *testing.T) *net.TCPAddr {
	t.Helper()
	port, err := weirproc.ReservePort()
	check(t, err)
	t.Cleanup(port.Release)
	return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port.Number}
}

// startMosquitto runs it in a folder of its own, with options after those of its listener.
func startMosquitto(t *testing.T, options string) *peer {
	t.Helper()
	self, err := user.Current()
	check(t, err)
	address, dir := freeAddress(t), t.TempDir()
	p := &peer{broker: &broker{t: t, dir: dir, Process: &weirproc.Process{Addr: address.String()}}, conf: filepath.Join(dir, "mosquitto.conf")}
	saveFile(t, p.conf, fmt.Sprintf("user %s\nset_tcp_nodelay true\nlistener %d 127.0.0.1\n%s", self.Username, address.Port, options))
	p.start()
	return p
}

func (p *peer) start() {
	p.t.Helper()
	onPath, _ := exec.LookPath("mosquitto")
	inSbin, _ := exec.LookPath("/usr/sbin/mosquitto")
	program := cmp.Or(onPath, inSbin)
	if program == "" {
		unavailable(p.t, "mosquitto is not installed; Debian has it in mosquitto")
	}
	command := exec.CommandContext(p.t.Context(), program, "-c", p.conf)
	command.Dir, command.SysProcAttr = p.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(p.t, command.Start())
	p.command = command
	p.t.Cleanup(func() { _ = command.Wait() }) // the test's context has killed it
	eventually(p.t, "Mosquitto serves", func() bool {
		conn, err := new(net.Dialer).DialContext(p.t.Context(), "tcp", p.Addr)
		return err == nil && conn.Close() == nil
	})
}

func (p *peer) stop() {
	p.t.Helper()
	check(p.t, p.command.Process.Signal(syscall.SIGTERM))
	check(p.t, p.command.Wait())
}
