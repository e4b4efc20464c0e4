package jsondoc_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/postern-dev/postern/internal/jsondoc"
)

func numbered(count, value int) string {
	members := make([]string, count)
	for i := range members {
		members[i] = fmt.Sprintf(`"%d":%d`, i, value)
	}
	return "{" + strings.Join(members, ",") + "}"
}

func TestWideObjectIsFoundInAfterEveryKindOfEdit(t *testing.T) {
	object := jsondoc.Trust(numbered(100, 0))
	for round := range 3 {
		name := "new" + strconv.Itoa(round)
		require.NoError(t, object.Set(jsondoc.NewInt(1), name))
		assert.Equal(t, "1", object.Get(name).JSON())
		require.True(t, object.Delete(strconv.Itoa(round)))
		for i := range 100 {
			assert.Equal(t, i > round, object.Get(strconv.Itoa(i)) != nil)
		}
		assert.Equal(t, "1", object.Clone().Get(name).JSON())
	}
}

func TestDiffOfVeryManyChangesIsShortAndRight(t *testing.T) {
	for _, count := range []int{20_000, 60_000} {
		before, after := jsondoc.Trust(`{"a":`+numbered(count, 0)+`,"b":0}`), jsondoc.Trust(`{"a":`+numbered(count, 1)+`,"b":1}`)
		patch := jsondoc.Diff(before, after)
		assert.Len(t, patch, 2)
		patched, err := patch.Apply(before)
		require.NoError(t, err)
		assert.Equal(t, after.JSON(), patched.JSON())
	}
}
