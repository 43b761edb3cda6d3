package buffer

import "syscall"

// adviseHuge rounds outwards, so that neighbouring buffers share the pages at
// their edges. It is only advice: failure changes nothing but speed.
func adviseHuge(address, size uintptr) {
	start := address &^ (hugePage - 1)
	end := (address + size + hugePage - 1) &^ (hugePage - 1)
	_, _, _ = syscall.Syscall(syscall.SYS_MADVISE, start, end-start, syscall.MADV_HUGEPAGE)
}
