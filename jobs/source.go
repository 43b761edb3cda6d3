package jobs

import (
	"embed"
	"io/fs"

	"github.com/shoalmr/shoal/blocks"
)

//go:embed mr/*.go plan/*.go internal/kernel/*.go internal/ordered/*.go internal/printing/*.go internal/protocol/*.go internal/rehearse/*.go
var source embed.FS

// Library returns package mr and all that it imports, by their folders in this module, so
// that a Go job builds without a download.
func Library() map[string]fs.FS { return map[string]fs.FS{"jobs": source, "blocks": blocks.Source} }
