package builtin

import (
	"regexp/syntax"
	"slices"
	"unicode"
	"unicode/utf8"
)

// maxLiterals bounds the passes over the text that a pattern can cost.
const maxLiterals = 64

// literal is a string to look for. If folded, it is in lower case and matches
// ASCII letters of either case.
type literal struct {
	text   string
	folded bool
}

// requiredLiterals returns strings of which every match contains at least one,
// or nil if it knows of none.
func requiredLiterals(re *syntax.Regexp) []literal {
	switch re.Op {
	case syntax.OpLiteral:
		return longestRun(re.Rune, re.Flags&syntax.FoldCase != 0)
	case syntax.OpCharClass:
		return classMembers(re.Rune)
	case syntax.OpCapture, syntax.OpPlus:
		return requiredLiterals(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return requiredLiterals(re.Sub[0])
		}
	case syntax.OpConcat:
		var best []literal
		for _, sub := range re.Sub {
			if found := requiredLiterals(sub); rarity(found) > rarity(best) {
				best = found
			}
		}
		return best
	case syntax.OpAlternate:
		var all []literal
		for _, sub := range re.Sub {
			found := requiredLiterals(sub)
			if all = append(all, found...); found == nil || len(all) > maxLiterals {
				return nil
			}
		}
		return all
	default:
	}
	return nil
}

// rarity guesses how seldom a set of literals occurs: long ones, and few, are best.
func rarity(set []literal) int {
	if len(set) == 0 {
		return 0
	}
	shortest := slices.MinFunc(set, func(a, b literal) int { return len(a.text) - len(b.text) })
	return len(shortest.text)*(maxLiterals+1) - len(set)
}

// longestRun leaves out the runes that can match other bytes than their own.
func longestRun(runes []rune, folded bool) []literal {
	var longest, run []byte
	for _, r := range runes {
		if !standsForItself(r) || folded && r >= utf8.RuneSelf && unicode.SimpleFold(r) != r {
			run = nil
			continue
		}
		if folded {
			r = unicode.ToLower(r)
		}
		if run = utf8.AppendRune(run, r); len(run) > len(longest) {
			longest = run
		}
	}
	if longest == nil {
		return nil
	}
	return []literal{{string(longest), folded}}
}

// standsForItself is false for U+FFFD, which matches any byte that is not UTF-8.
func standsForItself(r rune) bool { return r != utf8.RuneError && utf8.ValidRune(r) }

func classMembers(ranges []rune) (members []literal) {
	const smallClass = 10
	for pair := range slices.Chunk(ranges, 2) {
		for r := pair[0]; r <= pair[1]; r++ {
			if len(members) == smallClass || !standsForItself(r) {
				return nil
			}
			members = append(members, literal{text: string(r)})
		}
	}
	return members
}
