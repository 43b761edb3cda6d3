package sample

import (
	"math/rand/v2"
	"strconv"
	"time"
)

// A section of the site has pages, or else is a single one.
type section struct {
	method, prefix, suffix string
	pages, typicalBytes    uint64
}

// sections are in order of popularity.
var sections = []section{
	{"GET", "/products/", "", 5000, 24_000},
	{"GET", "/", "", 0, 12_000},
	{"GET", "/images/", ".jpg", 2000, 150_000},
	{"GET", "/static/app.js", "", 0, 90_000},
	{"GET", "/blog/", ".html", 300, 16_000},
	{"GET", "/search?q=item", "", 20_000, 8000},
	{"POST", "/api/cart", "", 0, 300},
	{"POST", "/login", "", 0, 900},
}

var referrers = []string{"-", "-", "https://shop.example/", "https://shop.example/", "https://search.example/", "https://news.example/"}

func logs(random *rand.Rand, size int64) func([]byte) []byte {
	const bytesPerClient, requestsPerSecond = 3000, 4
	var (
		clients, salt = uint64(10 + size/bytesPerClient), random.Uint32()
		now           = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)
		stamp         []byte
	)
	return func(line []byte) []byte {
		if stamp == nil || random.IntN(requestsPerSecond) == 0 {
			now = now.Add(time.Second)
			stamp = now.AppendFormat(stamp[:0], ` - - [02/Jan/2006:15:04:05 -0700] "`)
		}
		client := skewed(random, clients)
		line = append(appendAddress(line, uint32(client), salt), stamp...)
		line = appendExchange(line, random)
		line = append(append(line, ` "`...), pick(random, referrers)...)
		// A client keeps its browser.
		line = append(append(line, `" "`...), agents[client%7%uint64(len(agents))]...)
		return append(line, "\"\n"...)
	}
}

// appendExchange appends a request, and the status and size of its answer.
func appendExchange(line []byte, random *rand.Rand) []byte {
	s := &sections[skewed(random, uint64(len(sections)))]
	line = append(append(append(line, s.method...), ' '), s.prefix...)
	var page uint64
	if s.pages > 0 {
		page = 1 + skewed(random, s.pages)
		line = append(strconv.AppendUint(line, page, 10), s.suffix...)
	}
	line = append(line, ` HTTP/1.1" `...)
	switch chance := random.IntN(1000); {
	case chance < 5:
		return append(line, "500 531"...)
	case chance < 15:
		return append(line, "403 199"...)
	case chance < 55:
		return append(line, "404 196"...)
	case chance < 80:
		return append(line, "302 215"...)
	case chance < 180 && s.method == "GET":
		return append(line, "304 -"...)
	}
	// A page keeps its size.
	return strconv.AppendUint(append(line, "200 "...), s.typicalBytes/2+page*7919%s.typicalBytes, 10)
}
