// Package testbed runs the postern binary and other programs as child
// processes on loopback, for the demo, the tests and the benchmarks. It uses
// only the standard library, so that the demo compiles quickly.
package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"
)

// Root returns the top of the checkout that holds the working directory.
func Root() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	// go.mod would not do as the marker: the benchmarks have their own.
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "buf.yaml")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside a Postern checkout")
}

// FreeAddr returns an unused loopback address, for a program that must know
// its port before it starts. The port lies below the ephemeral range, so no
// outgoing connection takes it meanwhile, even during a restart.
func FreeAddr() (string, error) {
	var err error
	for range 100 {
		addr := "127.0.0.1:" + strconv.Itoa(20000+rand.IntN(12000))
		// The UDP port of the same number is the claim on it, which other processes see too.
		var claim net.PacketConn
		if claim, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		time.AfterFunc(24*time.Hour, func() { _ = claim.Close() })
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}
