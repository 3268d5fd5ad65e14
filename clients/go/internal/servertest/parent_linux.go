package servertest

import "syscall"

// DyingWithParent keeps a test that crashes from leaving its processes behind.
func DyingWithParent() *syscall.SysProcAttr { return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
