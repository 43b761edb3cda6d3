package streaming

import (
	"bytes"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// keyRange is a -k option: the part of a key from one field and byte to another, counted from 1.
// No end field means the key's end, and no end byte the field's.
type keyRange struct {
	field, start     int
	endField, end    int
	numeric, reverse bool
}

var rangeOption = regexp.MustCompile(`^-k(\d{1,9})(?:\.(\d{1,9}))?([nr]*)(?:,(\d{1,9})(?:\.(\d{1,9}))?([nr]*))?$`)

// parseRanges reads options such as "-k2,2nr -k1". Those that stand alone apply to the ranges without any.
func parseRanges(options string) (ranges []keyRange, _ error) {
	whole := keyRange{field: 1, start: 1}
	for words := strings.Fields(options); len(words) > 0; words = words[1:] {
		word := words[0]
		if word == "-k" && len(words) > 1 {
			word, words = word+words[1], words[1:]
		}
		if len(word) > 1 && strings.TrimRight(word, "nr") == "-" {
			whole.numeric, whole.reverse = whole.numeric || strings.Contains(word, "n"), whole.reverse || strings.Contains(word, "r")
			continue
		}
		m := rangeOption.FindStringSubmatch(word)
		number := func(group, otherwise int) int {
			if n, err := strconv.Atoi(m[group]); err == nil {
				return n
			}
			return otherwise
		}
		if m == nil || number(1, 1) == 0 || number(2, 1) == 0 {
			return nil, fmt.Errorf("%q is not an option such as -k2,2nr, -n or -r, with fields counted from 1", word)
		}
		flags := m[3] + m[6]
		ranges = append(ranges, keyRange{number(1, 1), number(2, 1), number(4, 0), number(5, 0), strings.Contains(flags, "n"), strings.Contains(flags, "r")})
	}
	for i, r := range ranges {
		if !r.numeric && !r.reverse {
			ranges[i].numeric, ranges[i].reverse = whole.numeric, whole.reverse
		}
	}
	if ranges == nil && options != "" {
		return []keyRange{whole}, nil
	}
	return ranges, nil
}

// of returns a key's bytes in the range, unless the key ends before that.
func (r keyRange) of(key, separator []byte) (_ []byte, present bool) {
	from, to := fieldStart(key, separator, r.field)+r.start-1, len(key)
	if from >= len(key) {
		return nil, false
	}
	if last := fieldStart(key, separator, r.endField); r.end > 0 && r.endField > 0 {
		to = min(last+r.end, to)
	} else if size := bytes.Index(key[last:], separator); size >= 0 && r.endField > 0 {
		to = last + size
	}
	return key[from:max(from, to)], true
}

// fieldStart returns the key's length for a field that it lacks.
func fieldStart(key, separator []byte, field int) (at int) {
	for ; field > 1; field-- {
		size := bytes.Index(key[at:], separator)
		if size < 0 {
			return len(key)
		}
		at += size + len(separator)
	}
	return at
}
