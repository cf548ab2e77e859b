package weirproc

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
)

// A Port is one of the loopback address that is held for a server. Its socket does not listen, so a server
// that sets SO_REUSEADDR can, again and again, and nobody else is given the port.
type Port struct {
	Number int
	socket int
}

// ReservePort holds a free port until Release.
func ReservePort() (Port, error) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return Port{}, os.NewSyscallError("socket", err)
	}
	err = cmp.Or(
		syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1),
		syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}),
	)
	address, nameErr := syscall.Getsockname(socket)
	if err = cmp.Or(err, nameErr); err != nil {
		_ = syscall.Close(socket) // it has carried nothing
		return Port{}, fmt.Errorf("reserving a port: %w", err)
	}
	return Port{address.(*syscall.SockaddrInet4).Port, socket}, nil
}

// Address returns the host:port.
func (p Port) Address() string { return fmt.Sprint("127.0.0.1:", p.Number) }

// Release gives the port up.
func (p Port) Release() { _ = syscall.Close(p.socket) }
