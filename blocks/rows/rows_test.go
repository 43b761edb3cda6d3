package rows

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func randomText(random *rand.Rand, most int) (text string) {
	const alphabet = "a,,\"\"\r\n"
	for range random.IntN(most + 1) {
		text += string(alphabet[random.IntN(len(alphabet))])
	}
	return text
}

func TestTheScannerEndsRowsWhereTheyAreParsedToEnd(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 5000 {
		text := randomText(random, 20) + "a" // so that the last row is known not to end
		var want, got []int
		for at := 0; at < len(text); {
			_, size := AppendFields(nil, text[at:], ',')
			if at += size; at < len(text) {
				want = append(want, at)
			}
		}
		s, last := Scanner{Delimiter: ','}, (&Scanner{Delimiter: ','}).Last([]byte(text))
		for size := range len(text) + 1 {
			for end := s.Next([]byte(text[:size]), 0); end > 0; end = s.Next([]byte(text[:size]), 0) {
				got = append(got, end)
			}
		}
		require.Equal(t, want, got, "%q", text)
		require.Equal(t, append([]int{0}, want...)[len(want)], last, "%q", text)
	}
}

func TestFieldsReadBackAsTheyWereWritten(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		a, b := randomText(random, 5), randomText(random, 5)
		row := AppendField(append(AppendField(nil, []byte(a), ',', true), ','), []byte(b), ',', true)
		fields, size := AppendFields(nil, string(row)+"\nnext", ',')
		require.Equal(t, []string{a, b}, fields)
		require.Equal(t, len(row)+1, size)
	}
}

func TestOnlyFormulasAreGuarded(t *testing.T) {
	for field, guarded := range map[string]bool{
		"=1+1": true, " \t=A1": true, "+SUM(A1)": true, "-2+3+cmd|' /C calc'!A0": true, "@SUM(A1)": true,
		"": false, "=": false, "-1.5e-3": false, "+44 20 7946 0000": false, "@name": false, "a=b": false,
	} {
		require.Equal(t, guarded, strings.HasPrefix(string(AppendField(nil, []byte(field), ',', true)), "'"), field)
		require.Equal(t, field, string(AppendField(nil, []byte(field), ',', false)))
	}
}

func TestALongFileIsSniffedByItsStart(t *testing.T) {
	layout, ok := Sniff([]byte("Report\n\na;b\n"+strings.Repeat("1,5;\"x\ny\"\n", HeadSize)), 0, true)
	require.True(t, ok)
	require.Equal(t, Layout{';', []byte("a;b\n"), len("Report\n\na;b\n")}, layout)
	_, ok = Sniff([]byte(strings.Repeat("a,", HeadSize)+"\n1\n"), 0, true)
	require.False(t, ok)
}
