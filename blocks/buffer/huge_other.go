//go:build !linux

package buffer

func adviseHuge(_, _ uintptr) {}
