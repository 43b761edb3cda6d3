package main

import "unsafe"

//go:wasmimport shoal write
func hostWrite(at unsafe.Pointer, size uint32) uint32

func writeToEngine(data []byte) { hostWrite(unsafe.Pointer(&data[0]), uint32(len(data))) }
