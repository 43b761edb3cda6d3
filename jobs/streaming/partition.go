package streaming

import (
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/shoalmr/shoal/jobs/internal/command"
)

// order sets how the job's keys are partitioned and sorted.
func (s *settings) order(job *command.Job, byOffset bool) {
	separator := s.separator("mapreduce.map.output.key.field.separator")
	ranges := func(name string) []keyRange {
		parsed, err := parseRanges(s.text(name, ""))
		if err != nil {
			s.failf("%s: %v", name, err)
		}
		return parsed
	}
	hash := func(key []byte) int32 { return hashBytes(1, key) }
	if byOffset {
		hash, job.Order = hashOffset, comparator([]keyRange{{field: 1, start: 1, numeric: true}}, separator)
	}
	if s.class(Partitioner, "HashPartitioner", "KeyFieldBasedPartitioner") == "KeyFieldBasedPartitioner" {
		if fields := int(s.number("num.key.fields.for.partition", -1, 0, math.MaxInt32)); fields > 0 {
			hash = hashRanges([]keyRange{{field: 1, start: 1, endField: fields}}, separator)
		} else if hash = hashString; fields < 0 && s.text("mapreduce.partition.keypartitioner.options", "") != "" {
			hash = hashRanges(ranges("mapreduce.partition.keypartitioner.options"), separator)
		}
	}
	job.Partition = func(key []byte, partitions int) int { return int(uint32(hash(key)&math.MaxInt32) % uint32(partitions)) }
	if s.class("mapreduce.job.output.key.comparator.class", "Text$Comparator", "KeyFieldBasedComparator") == "KeyFieldBasedComparator" {
		if compared := ranges("mapreduce.partition.keycomparator.options"); compared != nil {
			job.Order = comparator(compared, separator)
		}
	}
}

// hashBytes goes on with Java's hash, in which bytes are signed. Four steps at a time do not wait for each other.
func hashBytes(hash int32, key []byte) int32 {
	const p1, p2, p3, p4 = 31, 31 * 31, 31 * 31 * 31, 31 * 31 * 31 * 31
	four := func(b []byte) int32 {
		return int32(int8(b[0]))*p3 + int32(int8(b[1]))*p2 + int32(int8(b[2]))*p1 + int32(int8(b[3]))
	}
	for ; len(key) >= 4; key = key[4:] {
		hash = hash*p4 + four(key)
	}
	for _, b := range key {
		hash = hash*p1 + int32(int8(b))
	}
	return hash
}

func hashOffset(key []byte) int32 {
	offset, _ := strconv.ParseInt(string(key), 10, 64) // a combiner may have made it anything
	return int32(offset)
}

func hashString(key []byte) (hash int32) {
	for _, r := range string(asJavaReadsIt(key)) {
		if high, low := utf16.EncodeRune(r); high != utf8.RuneError {
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	return hash
}

func hashRanges(ranges []keyRange, separator []byte) func([]byte) int32 {
	return func(key []byte) (hash int32) {
		key = asJavaReadsIt(key)
		for _, r := range ranges {
			part, _ := r.of(key, separator)
			hash = hashBytes(hash, part)
		}
		return hash
	}
}

// asJavaReadsIt puts one U+FFFD for each sequence that is malformed or cut short, and for each
// stray byte. Go would put one for each byte, or for each run of them.
func asJavaReadsIt(key []byte) (valid []byte) {
	if utf8.Valid(key) {
		return key
	}
	for len(key) > 0 {
		r, size := utf8.DecodeRune(key)
		if r == utf8.RuneError && size == 1 {
			start := [utf8.UTFMax]byte{}
			if copy(start[:], key); start[0] == 0xed { // Java takes a surrogate whole, and only then refuses it
				start[0] = 0xee
			}
			for size < min(len(key), 3) && (!utf8.FullRune(start[:size+1]) || utf8.Valid(start[:size+1])) {
				size++
			}
		}
		valid, key = utf8.AppendRune(valid, r), key[size:]
	}
	return valid
}
