//go:build unix && !linux

package warden

import (
	"syscall"
	"time"
)

func adoptOrphans() error { return nil }

func ownGroup() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }

func anyLeft(group int) bool { return reap() || group != 0 && syscall.Kill(-group, 0) == nil }

func killAll(group int) {
	if group != 0 {
		_ = syscall.Kill(-group, syscall.SIGKILL) // they may have ended
	}
}

func workBelow(int) time.Duration { return 0 }

func heldBelow(int, string) bool { return true }
