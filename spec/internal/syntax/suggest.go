package syntax

import "strings"

// closest returns the candidate that word is most likely a misspelling of, or "".
func closest(word string, candidates []string) string {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	best, bestEdits := "", 2+len(word)/6
	for _, candidate := range candidates {
		if candidate == word || len(candidate) > longest {
			continue
		}
		if n := edits(strings.ToLower(word), strings.ToLower(candidate)); n < bestEdits {
			best, bestEdits = candidate, n
		}
	}
	return best
}

// edits counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func edits(a, b string) int {
	cost := make([][]int, len(a)+1)
	for i := range cost {
		cost[i] = make([]int, len(b)+1)
		for j := range cost[i] {
			if i == 0 || j == 0 {
				cost[i][j] = i + j
				continue
			}
			change := int(Truth(a[i-1] != b[j-1]))
			cost[i][j] = min(cost[i-1][j]+1, cost[i][j-1]+1, cost[i-1][j-1]+change)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				cost[i][j] = min(cost[i][j], cost[i-2][j-2]+1)
			}
		}
	}
	return cost[len(a)][len(b)]
}

// suggestion is the end of a message about an unknown word.
func suggestion(word string, candidates []string) string {
	if best := closest(word, candidates); best != "" {
		return "; did you mean " + quote(best) + "?"
	}
	return ""
}
