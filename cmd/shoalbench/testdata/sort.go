package main

import "github.com/shoalmr/shoal/jobs/mr"

func main() {
	mr.Main(func(p *mr.Plan) {
		mr.Sort(p.Lines(0)).Write()
	})
}
