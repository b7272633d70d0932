package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/modelkeel/modelkeel/internal/test/chart"
	"github.com/modelkeel/modelkeel/internal/test/model"
	"github.com/modelkeel/modelkeel/internal/test/repo"
)

var (
	localLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^a-z0-9 -]`)
)

func TestEveryLinkInTheManualLeadsSomewhere(t *testing.T) {
	for _, page := range repo.Manual(t) {
		for _, link := range localLink.FindAllStringSubmatch(model.Read(t, page), -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			if _, err := os.Stat(target); !assert.NoError(t, err, page) || link[2] == "" {
				continue
			}
			var anchors []string
			for _, title := range heading.FindAllStringSubmatch(model.Read(t, target), -1) {
				anchors = append(anchors, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
			}
			assert.Contains(t, anchors, link[2], page)
		}
	}
}

func TestTheManualListsEveryAlert(t *testing.T) {
	for _, rule := range chart.Alerts(t, "").Groups[0].Rules {
		assert.Contains(t, model.Read(t, repo.Path("docs/reference/observability.md")), "`"+rule.Alert+"`")
	}
}
