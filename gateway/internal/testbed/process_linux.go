package testbed

import "syscall"

// dieWithParent also gives the child its own process group: Ctrl-C then reaches
// only the parent, which stops its children in order.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
