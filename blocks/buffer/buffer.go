// Package buffer allocates the large buffers of the data path. It imports only
// the standard library.
package buffer

import "unsafe"

const (
	hugePage   = 2 << 20 // its usual size
	smallStart = 1 << 20
)

// Make is make([]T, 0, capacity), backed by huge pages if it is large. Faulting
// in fresh memory 4 KiB at a time would cost more than sorting what goes in it.
func Make[T any](capacity int) []T { return advised(make([]T, 0, capacity), 0) }

// Reserve is Make for a buffer that may be hardly used. Its start has small
// pages, so that a small job does not pay for clearing a huge one.
func Reserve[T any](capacity int) []T { return advised(make([]T, 0, capacity), smallStart) }

// advised rounds outwards where it may, so that buffers share the pages at their edges.
func advised[T any](s []T, skip uintptr) []T {
	var element T
	start, size := uintptr(unsafe.Pointer(unsafe.SliceData(s))), uintptr(cap(s))*unsafe.Sizeof(element)
	if size < hugePage+2*skip {
		return s
	}
	from, to := start&^(hugePage-1), (start+size+hugePage-1)&^(hugePage-1)
	if skip > 0 {
		from, to = (start+skip+hugePage-1)&^(hugePage-1), (start+size)&^(hugePage-1)
	}
	adviseHuge(from, to-from)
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
