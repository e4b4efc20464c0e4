//go:build !linux

package testbed

import "syscall"

// dieWithParent leaves the child in the parent's process group, where Ctrl-C
// ends both. Only Linux can promise more.
func dieWithParent() *syscall.SysProcAttr { return nil }
