// Package htmlpage has what Doorbell's HTML reports share: a head that forbids scripts and
// fetches, the style, and the functions that make a stranger's text fit to show.
package htmlpage

import (
	"embed"
	"fmt"
	"html/template"
	"io/fs"
	"strings"

	"github.com/doorbell/doorbell/internal/words"
)

// The limits on text count bytes before escaping, which makes at most five of one.
const (
	lineBytes    = 300
	MessageBytes = 1000
)

//go:embed page.tmpl page.css
var sharedFiles embed.FS

// Parse reads the files html.tmpl and html.css, which are part of the program. Besides their own functions,
// templates may call line, message, whole, grouped and plural. A page starts with {{template "head" TITLE}}.
func Parse(files fs.FS, functions template.FuncMap) *template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"line":    func(text any) string { return Clip(fmt.Sprint(text), lineBytes) },
		"message": func(text string) string { return Clip(text, MessageBytes) },
		"whole":   words.Printable,
		"grouped": words.Grouped,
		"plural":  func(n int, noun string) string { return words.Plural(uint64(n), noun) },
	}).Funcs(functions).ParseFS(sharedFiles, "page.tmpl", "page.css"))
	return template.Must(shared.ParseFS(files, "html.tmpl", "html.css"))
}

// Clip makes text printable, and cuts it to about so many bytes.
func Clip(text string, limitBytes int) string {
	shown := words.Printable(text[:min(len(text), limitBytes+4)])
	if len(shown) <= limitBytes {
		return shown
	}
	return strings.ToValidUTF8(shown[:limitBytes], "") + "… (cut)"
}
