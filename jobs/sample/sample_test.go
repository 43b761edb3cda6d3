package sample

import (
	"encoding/csv"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func generate(t *testing.T, kind string, size int64, seed uint64) string {
	t.Helper()
	r, err := New(kind, size, seed)
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// topShare is the part of the total that the busiest hundredth of the keys have.
func topShare[K comparable](counts map[K]int) float64 {
	var top, total int
	for i, count := range slices.Sorted(maps.Values(counts)) {
		if total += count; i >= len(counts)*99/100 {
			top += count
		}
	}
	return float64(top) / float64(total)
}

func between(t *testing.T, what string, got, least, most float64) {
	t.Helper()
	if !(least <= got && got <= most) {
		t.Errorf("%s is %.3g, want %g to %g", what, got, least, most)
	}
}

// Published figures stay comparable only while the data stay the same.
func TestBytesArePinned(t *testing.T) {
	pinned := map[string]uint32{"words": 0xff235fd4, "records": 0xf76fba85, "logs": 0x42aab5c8, "visits": 0xb3b96154, "graph": 0x4956a96f}
	for _, k := range Kinds {
		data := generate(t, k.Name, 300_000, 1)
		if got := crc32.ChecksumIEEE([]byte(data)); got != pinned[k.Name] {
			t.Errorf("%q: %#08x, want %#08x", k.Name, got, pinned[k.Name])
		}
		if data == generate(t, k.Name, 300_000, 2) {
			t.Errorf("%s ignores its seed", k.Name)
		}
	}
}

func TestSizeIsMetToWithinALine(t *testing.T) {
	const longestLine = 250
	for _, k := range Kinds {
		for _, size := range []int{0, 1, 10, 100, 1000, 300_000} {
			data := generate(t, k.Name, int64(size), 1)
			if len(data) > size || len(data) < size-longestLine || data != "" && !strings.HasSuffix(data, "\n") {
				t.Errorf("%s: got %d bytes for %d, or a broken line", k.Name, len(data), size)
			}
		}
	}
}

func TestLinesAllocateNothing(t *testing.T) {
	for _, k := range Kinds {
		r, err := New(k.Name, 1<<50, 1)
		if err != nil {
			t.Fatal(err)
		}
		line := make([]byte, 0, 1000)
		allocations := testing.AllocsPerRun(5, func() {
			for range 1000 {
				r.appendLine(line)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %g allocations in 1000 lines", k.Name, allocations)
		}
	}
}

func TestLogs(t *testing.T) {
	combined := regexp.MustCompile(`^(\S+) - - \[(.+)\] "(?:GET|POST) (/\S*) HTTP/1\.1" (\d{3}) (?:\d+|-) "[^"]+" "[^"]+"\n$`)
	var (
		clients, paths, statuses = map[netip.Addr]int{}, map[string]int{}, map[string]float64{}
		times                    []time.Time
	)
	for line := range strings.Lines(generate(t, "logs", 2_000_000, 1)) {
		fields := combined.FindStringSubmatch(line)
		if fields == nil {
			t.Fatalf("%q is not in the combined format", line)
		}
		at, err := time.Parse("02/Jan/2006:15:04:05 -0700", fields[2])
		if err != nil {
			t.Fatal(err)
		}
		times = append(times, at)
		clients[netip.MustParseAddr(fields[1])]++
		paths[fields[3]]++
		statuses[fields[4]]++
	}
	if !slices.IsSortedFunc(times, time.Time.Compare) || times[len(times)-1].Sub(times[0]) < time.Minute {
		t.Error("the times do not rise")
	}
	requests := float64(len(times))
	between(t, "the busiest clients' share", topShare(clients), 0.1, 0.4)
	between(t, "the busiest paths' share", topShare(paths), 0.2, 0.6)
	between(t, "the share of 200", statuses["200"]/requests, 0.75, 0.9)
	between(t, "the share of 404", statuses["404"]/requests, 0.02, 0.06)
	between(t, "the share of 500", statuses["500"]/requests, 0.001, 0.01)
}

func TestVisits(t *testing.T) {
	const size = 2_000_000
	rows, err := csv.NewReader(strings.NewReader(generate(t, "visits", size, 1))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(rows[0], " "); got != "sourceIP destURL visitDate adRevenue userAgent countryCode duration" {
		t.Fatalf("the header is %q", got)
	}
	groups := map[netip.Addr]bool{}
	for _, row := range rows[1:] {
		groups[netip.MustParseAddr(row[0])] = true
		_, badDate := time.Parse(time.DateOnly, row[2])
		_, badRevenue := strconv.ParseFloat(row[3], 64)
		_, badDuration := strconv.Atoi(row[6])
		if badDate != nil || badRevenue != nil || badDuration != nil {
			t.Fatalf("%q has a field of the wrong type", row)
		}
	}
	between(t, "millions of groups a gigabyte", float64(len(groups))*1000/size, 1.9, 2)
}

func TestGraph(t *testing.T) {
	for _, size := range []int64{20_000, 200_000, 2_000_000} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			var sources []int
			inDegree, linking := map[int]int{}, map[int]bool{}
			for line := range strings.Lines(generate(t, "graph", size, 1)) {
				var from, to int
				if _, err := fmt.Sscanf(line, "%d %d\n", &from, &to); err != nil {
					t.Fatalf("%q: %v", line, err)
				}
				sources, linking[from] = append(sources, from), true
				inDegree[to]++
				inDegree[from] += 0 // so that every node has an entry
			}
			nodes := float64(len(inDegree))
			between(t, "links a node", float64(len(sources))/nodes, 9.5, 10.5)
			between(t, "the share of dangling nodes", 1-float64(len(linking))/nodes, 0.08, 0.12)
			between(t, "the most popular nodes' share", topShare(inDegree), 0.1, 0.25)
			if slices.IsSorted(sources) {
				t.Error("the links are in order")
			}
		})
	}
}
