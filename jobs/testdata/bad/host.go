package main

// The test writes this file anew, so that init knows what it has set up.
const (
	folder, program, listener = "", "", ""
	parent, inherited         = 0, 0
)
