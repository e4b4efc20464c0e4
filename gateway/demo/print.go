package main

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// The output's two columns, in characters.
const (
	labelWidth = 14
	textWidth  = 86
)

func heading(title string) {
	fmt.Printf("\n━━ %s %s\n", title, strings.Repeat("━", labelWidth+textWidth-len(title)-4))
}

// say prints a label and, beside it, a text broken at spaces.
func say(label, text string) {
	line := ""
	for word := range strings.FieldsSeq(text) {
		if line != "" && utf8.RuneCountInString(line+word) > textWidth {
			row(label, line)
			label, line = "", ""
		}
		line += word + " "
	}
	row(label, line)
}

// sayShort is say for a text of which one line is enough.
func sayShort(label, text string) {
	if runes := []rune(text); len(runes) > textWidth {
		text = string(runes[:textWidth-1]) + "…"
	}
	row(label, text)
}

func row(label, text string) { fmt.Printf("%-*s%s\n", labelWidth, label, strings.TrimSpace(text)) }
