//go:build promtool

package deploy_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

func TestAlertsFireWhenTheyShould(t *testing.T) {
	succeed(t, "promtool check rules charts/postern/files/alerts.yaml")
	succeed(t, "promtool test rules testdata/alerts_test.yaml")
}

func TestDashboardQueriesParse(t *testing.T) {
	text, err := os.ReadFile("charts/postern/files/dashboard.json")
	require.NoError(t, err)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(text, &dashboard))
	var rules []map[string]string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, map[string]string{"record": "panel" + strconv.Itoa(len(rules)), "expr": strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")})
		}
	}
	require.NotEmpty(t, rules)
	text, err = yaml.Marshal(map[string]any{"groups": []any{map[string]any{"name": "dashboard", "rules": rules}}})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	succeed(t, "promtool check rules "+path)
}
