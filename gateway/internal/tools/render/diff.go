package render

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"

	"github.com/postern-dev/postern/internal/jsondoc"
)

// Diff compares two JSON documents in the look of YAML. Each line starts with "-", "+"
// or " ", or is "..." for a gap.
func Diff(before, after string) []string {
	const context = 2
	a, b := outline(jsondoc.Trust(before)), outline(jsondoc.Trust(after))
	var lines []string
	add := func(mark string, texts ...string) {
		for _, text := range texts {
			lines = append(lines, mark+" "+text)
		}
	}
	shown := 0 // the lines of a before this are dealt with
	for _, hunk := range difflib.NewMatcher(a, b).GetGroupedOpCodes(context) {
		if shown > 0 {
			lines = append(lines, "...")
		}
		add(" ", enclosing(a[shown:hunk[0].I1], slices.Concat(a[hunk[0].I1:hunk[0].I2], b[hunk[0].J1:hunk[0].J2])[0])...)
		for _, op := range hunk {
			if shown = op.I2; op.Tag == 'e' {
				add(" ", a[op.I1:op.I2]...)
				continue
			}
			add("-", a[op.I1:op.I2]...)
			add("+", b[op.J1:op.J2]...)
		}
	}
	return lines
}

// outline is not a YAML library's output, which respells numbers, folds strings, and
// moves a list item's dash to another line when the item gains a key.
func outline(value *jsondoc.Node) (lines []string) {
	if value.Len() == 0 {
		return []string{scalar(value)}
	}
	nest := func(first, rest string, inner []string) {
		for _, line := range inner {
			lines, first = append(lines, first+line), rest
		}
	}
	for _, item := range value.Items() {
		nest("- ", "  ", outline(item))
	}
	var names []string
	for name := range value.Members() {
		names = append(names, name)
	}
	rank := map[string]int{"name": -1}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(rank[a]-rank[b], strings.Compare(a, b)) })
	for _, name := range names {
		member, key := value.Get(name), scalar(jsondoc.NewString(name))+":"
		if member.Len() == 0 {
			lines = append(lines, key+" "+scalar(member))
			continue
		}
		lines = append(lines, key)
		nest("  ", "  ", outline(member))
	}
	return lines
}

var plainWord = regexp.MustCompile(`^[A-Za-z/]([\w./:@=+-]*[\w/=])?$`)

func scalar(value *jsondoc.Node) string {
	if text := value.Text(); plainWord.MatchString(text) && !slices.Contains([]string{"true", "false", "null"}, text) {
		return text
	} else if value.Kind() == jsondoc.String {
		return jsondoc.NewString(text).JSON() // one spelling for each string
	}
	return strings.Join(strings.Fields(value.JSON()), "")
}

// enclosing picks the keys and list items that say where in the object a line is.
func enclosing(above []string, line string) (keys []string) {
	depth := func(line string) int { return len(line) - len(strings.TrimLeft(line, " ")) }
	for _, candidate := range slices.Backward(above) {
		if depth(candidate) < depth(line) {
			keys, line = append(keys, candidate), candidate
		}
	}
	slices.Reverse(keys)
	return keys
}

// Lines writes indented lines, and colours those that a Diff marks.
func (p *Printer) Lines(indent string, lines []string) {
	for _, line := range lines {
		colour := Plain
		if strings.HasPrefix(line, "- ") {
			colour = Red
		} else if strings.HasPrefix(line, "+ ") {
			colour = Green
		}
		p.Labelf(colour, indent+line, "")
	}
}
