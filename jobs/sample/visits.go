package sample

import (
	"math/rand/v2"
	"strconv"
	"time"
)

var countries = []string{"BRA", "CHN", "DEU", "FRA", "GBR", "IND", "JPN", "MEX", "NGA", "USA"}

// visits has a quoted field with commas in it, so that only a real CSV reader gets it right.
func visits(random *rand.Rand, size int64) func([]byte) []byte {
	const (
		header          = "sourceIP,destURL,visitDate,adRevenue,userAgent,countryCode,duration\n"
		bytesPerVisitor = 500
		days            = 7305 // twenty years
	)
	visitors, salt, begun := uint64(max(1, size/bytesPerVisitor)), random.Uint32(), false
	firstDay := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	return func(line []byte) []byte {
		if !begun {
			begun = true
			return append(line, header...)
		}
		line = append(appendAddress(line, uint32(random.Uint64N(visitors)), salt), ",http://"...)
		for range 8 + random.IntN(23) {
			line = append(line, byte('a'+random.IntN(26)))
		}
		day := firstDay.Add(time.Duration(random.IntN(days)) * 24 * time.Hour)
		line = append(day.AppendFormat(append(line, ".example/,"...), time.DateOnly), ',')
		line = append(strconv.AppendUint(line, random.Uint64N(100), 10), '.')
		for range 4 {
			line = append(line, byte('0'+random.IntN(10)))
		}
		line = append(append(line, `,"`...), pick(random, agents)...)
		line = append(append(line, `",`...), pick(random, countries)...)
		return append(strconv.AppendUint(append(line, ','), 1+random.Uint64N(600), 10), '\n')
	}
}
