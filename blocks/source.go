package blocks

import "embed"

// Source is the part of this package's tree that Go jobs are built with.
//
//go:embed buffer/*.go rows/*.go
var Source embed.FS
