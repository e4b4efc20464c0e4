package remote

import (
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/gateway/api/v1alpha1"
)

func TestAnIdleConnectionIsKeptAlive(t *testing.T) {
	address := new(server).start(t).address
	require.NoError(t, ask(connect(t, address, v1alpha1.None), "a"))
	// Timer 2 is the keepalive, and counts down in hundredths of a second.
	timer := regexp.MustCompile(fmt.Sprintf(`:%04X 01 \S+ 02:(\w+)`, netip.MustParseAddrPort(address).Port()))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		sockets, err := os.ReadFile("/proc/net/tcp")
		require.NoError(t, err)
		found := timer.FindSubmatch(sockets)
		require.NotNil(t, found)
		left, err := strconv.ParseInt(string(found[1]), 16, 64)
		require.NoError(t, err)
		assert.LessOrEqual(t, left, int64(60*100))
	}, patience, 20*time.Millisecond)
}
