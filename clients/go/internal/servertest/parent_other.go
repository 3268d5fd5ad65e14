//go:build !linux

package servertest

import "syscall"

// DyingWithParent can do nothing here.
func DyingWithParent() *syscall.SysProcAttr { return nil }
