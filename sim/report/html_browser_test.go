package report

import (
	"context"
	"encoding/json"
	"fmt"
	"html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/doorbell/doorbell/internal/testenv"
)

// probe reports what the browser made of the page in each frame.
const probe = `<pre id="seen"></pre><script>
onload = () => seen.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
	const page = frame.contentDocument, all = selector => [...page.querySelectorAll(selector)];
	const style = selector => frame.contentWindow.getComputedStyle(page.querySelector(selector) ?? page.body);
	const luminance = colour => colour.match(/[\d.]+/g).slice(0, 3)
		.reduce((sum, value, i) => sum + [0.2126, 0.7152, 0.0722][i] * ((value / 255 + 0.055) / 1.055) ** 2.4, 0.05);
	const ratio = luminance(style(".lanes .violating p").color) / luminance(style(".lanes .violating").backgroundColor);
	return {
		Active: all("script, img, iframe, link, object, [onerror], a[href]:not([href^='#'])").length,
		DeadLinks: all("a[href]").filter(a => !page.getElementById(a.getAttribute("href").slice(1))).length,
		Overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
		Dark: luminance(style("body").backgroundColor) < 0.2,
		Contrast: Math.max(ratio, 1 / ratio),
		Lanes: all("#f1 .lanes th").map(th => th.innerText),
		Violating: all("#f1 .lanes .violating").map(row => row.innerText).join(),
		Text: page.body.innerText,
	};
}));
</script>`

type frame struct {
	page, scheme string
	widthPixels  int
}

type pageView struct {
	Active, DeadLinks int
	Overflows, Dark   bool
	Contrast          float64
	Lanes             []string
	Violating, Text   string
}

// look starts the browser once for all the frames. The pages in them may run no script.
func look(t *testing.T, frames ...frame) (seen []pageView) {
	chromium := testenv.NeedProgram(t, "chromium")
	dir, harness := t.TempDir(), `<!DOCTYPE html><meta charset="utf-8">`+probe
	for _, f := range frames {
		harness += fmt.Sprintf(`<iframe sandbox="allow-same-origin" width="%d" style="color-scheme:%s" srcdoc="%s"></iframe>`,
			f.widthPixels, f.scheme, html.EscapeString(f.page))
	}
	path := filepath.Join(dir, "frames.html")
	require.NoError(t, os.WriteFile(path, []byte(harness), 0o666))
	flags := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND", "--user-data-dir=" + filepath.Join(dir, "profile"), "--dump-dom",
	}
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox") // Chromium does not start as root without it.
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, chromium, append(flags, "file://"+path)...).Output()
	require.NoError(t, err)
	found := regexp.MustCompile(`<pre id="seen">([^<]+)`).FindSubmatch(dom)
	require.NotNil(t, found, "the probe did not run")
	require.NoError(t, json.Unmarshal([]byte(html.UnescapeString(string(found[1]))), &seen))
	require.Len(t, seen, len(frames))
	return seen
}

func TestPagesInABrowser(t *testing.T) {
	paper, hostile := pageOf(t, paperExample(t), HTMLOptions{}), pageOf(t, hostileSummary(hostileHTML, 2, 2), HTMLOptions{SpecPath: hostileHTML})
	const broken = `<a href="#none" style="display:block;width:2000px">x</a><script></script>`
	seen := look(t, frame{paper, "light", 1280}, frame{paper, "dark", 1280}, frame{paper, "light", 420}, frame{hostile, "light", 1280}, frame{paper + broken, "light", 1280})
	for i, page := range seen[:4] {
		assert.Zero(t, page.Active, "frame %d", i)
		assert.Zero(t, page.DeadLinks, "frame %d", i)
		assert.False(t, page.Overflows, "frame %d", i)
		assert.Equal(t, []string{"Time", "Client", "Drivers", "Tokens", "Mediator", "Device"}, page.Lanes)
	}
	for i, page := range seen[:2] {
		assert.Equal(t, i == 1, page.Dark)
		assert.Greater(t, page.Contrast, 4.5)
		assert.Regexp(t, "doorbell write .* lba=200", page.Violating)
	}
	assert.Contains(t, seen[3].Text, `</a><script>top.injected=1</script><img src=x onerror=top.injected=1><!-- {{.}} &lt;: \x00\xff\xe2\x80\xae`)

	control := seen[4]
	assert.True(t, control.Active == 1 && control.DeadLinks == 1 && control.Overflows, "the probe missed what was planted")
}
