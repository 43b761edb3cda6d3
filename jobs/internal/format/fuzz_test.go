package format_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAFileIsReadAlikeWhereverItIsCut(f *testing.F) {
	formats := []string{"lines", "csv", "jsonl"}
	for i := range formats {
		f.Add(uint(i), "\xef\xbb\xbfa;b\r\n\"1\n\"\"\";2\r\n\r\n3;4")
		f.Add(uint(i), "{\"a\":1}\n\n{\"a\":\"\\n\"}")
	}
	f.Fuzz(func(t *testing.T, format uint, content string) {
		var first *outcome
		var refused bool
		atEveryCut(t, formats[format%uint(len(formats))], []string{content[:min(len(content), 32)]}, func(o outcome, err error, how string) {
			if first == nil {
				refused = err != nil
			}
			first = cmp.Or(first, &o)
			if require.Equal(t, refused, err != nil, "%s: %v", how, err); !refused {
				require.Equal(t, first.records, o.records, how)
			}
		})
	})
}
