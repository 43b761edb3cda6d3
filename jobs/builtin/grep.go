package builtin

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"
	"sync"

	"github.com/shoalmr/shoal/jobs/mr"
	"github.com/shoalmr/shoal/jobs/plan"
)

func grep(p *mr.Plan) {
	pattern := p.Param("pattern")
	if pattern == "" {
		p.Fail(errors.New("grep needs a pattern; add -p pattern=RE"))
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		why := strings.TrimPrefix(err.Error(), "error parsing regexp: ")
		p.Fail(fmt.Errorf(`bad pattern: %s; patterns are RE2, so write \ before a character to match it as it is`, strings.ReplaceAll(why, "\n", `\n`)))
	}
	expression, required := regexp.MustCompile(pattern), requiredLiterals(parsed)
	if p.Format().Kind != plan.Lines { // a record may have many lines, or none
		writeRecords(p, mr.Filter(p.ByteLines(0), expression.Match))
		return
	}
	finders := sync.Pool{New: func() any { return newFinder(required) }}
	mr.Map(p.Text(0), func(text []byte, out *mr.Out[[]byte, mr.None]) error {
		candidates := finders.Get().(*finder)
		defer finders.Put(candidates)
		candidates.start(text)
		for done := 0; done < len(text); {
			hit := candidates.next(done)
			if hit == len(text) {
				break
			}
			start := done + bytes.LastIndexByte(text[done:hit], '\n') + 1
			end := hit + bytes.IndexByte(text[hit:], '\n')
			if expression.Match(text[start:end]) {
				out.Emit(text[start:end], mr.None{})
			}
			done = end + 1
		}
		return nil
	}).Write()
}
