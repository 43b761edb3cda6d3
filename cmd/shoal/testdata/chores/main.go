// This job does whatever -p do=CHORE says, so that the tests need few builds.
package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/shoalmr/shoal/jobs/mr"
)

func main() { mr.Main(job) }

func job(p *mr.Plan) {
	switch p.Param("do") {
	case "sum":
		mr.Reduce(mr.Map(p.Lines(0), parse), add).Write()
	case "compare":
		mr.Join(count(p.Lines(0)), count(p.Lines(1))).WriteCSV("word", "first", "others")
	case "outputs":
		counts := count(p.Lines(0))
		mr.FilterPairs(counts, func(_ string, n int) bool { return n == 1 }).Named("once").Write()
		mr.Top(counts, 1).Named("top").WriteJSON("word", "n")
	case "loop", "hoard":
		hoarding := p.Param("do") == "hoard"
		mr.Filter(p.Lines(0), func(string) bool {
			for {
				if hoarding {
					hoard = append(hoard, strings.Repeat("x", 16<<20))
				}
			}
		}).Write()
	default:
		count(p.Lines(0)).Write()
	}
}

var hoard []string

func count(lines mr.Data[string, mr.None]) mr.Data[string, int] {
	return mr.Fold(mr.Map(lines, func(line string, out *mr.Out[string, int]) error {
		for word := range strings.FieldsSeq(line) {
			out.Emit(word, 1)
		}
		return nil
	}), mr.Sum[int])
}

func parse(line string, out *mr.Out[string, int]) error {
	name, number, _ := strings.Cut(line, " ")
	n, err := strconv.Atoi(number)
	if err != nil {
		panic("not a number")
	}
	out.Emit(name, n)
	return nil
}

func add(name string, values *mr.Values[int], out *mr.Out[string, int]) error {
	total := 0
	for n := range values.All() {
		total += n
	}
	if total < 0 {
		return errors.New("overdrawn")
	}
	out.Emit(name, total)
	return nil
}
