// Package buffer allocates the large buffers of the data path. It imports only
// the standard library.
package buffer

import "unsafe"

// hugePage is the usual size of a huge page.
const hugePage = 2 << 20

// Make is make([]T, 0, capacity), backed by huge pages if it is large. Faulting
// in fresh memory 4 KiB at a time would cost more than sorting what goes in it.
func Make[T any](capacity int) []T {
	s := make([]T, 0, capacity)
	var element T
	if size := uintptr(capacity) * unsafe.Sizeof(element); size >= hugePage {
		adviseHuge(uintptr(unsafe.Pointer(unsafe.SliceData(s))), size)
	}
	return s
}

// Grow returns s with room for n more elements. When it must reallocate, it
// takes at least the given capacity.
func Grow[T any](s []T, n, capacity int) []T {
	if len(s)+n <= cap(s) {
		return s
	}
	return append(Make[T](max(len(s)+n, capacity)), s...)
}
