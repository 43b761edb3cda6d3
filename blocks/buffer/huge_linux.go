package buffer

import "syscall"

// adviseHuge is only advice: its failure changes nothing but speed.
func adviseHuge(address, size uintptr) {
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, address, size, syscall.MADV_HUGEPAGE)
}
