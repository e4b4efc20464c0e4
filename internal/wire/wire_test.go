package wire

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/postern-dev/postern/proto/postern/v1"
)

func TestCodecAgreesWithProtobuf(t *testing.T) {
	codec := NewCodec()
	for _, size := range []int{0, 900, 5000, 1 << 20, 5 << 20} {
		request := &pb.DecisionRequest{
			Uid: "a", Object: strings.Repeat("é", size/2), Changes: []string{"", "/b"}, TimeLeft: durationpb.New(time.Second),
			User: &pb.User{Extra: map[string]*pb.Values{"c": {Values: []string{"d"}}}}, Parent: "p", Via: &pb.Via{Subresource: "scale", Object: strings.Repeat("v", size/7)}, TraceContext: map[string]string{"": ""},
		}
		ours, err := codec.Marshal(request)
		require.NoError(t, err)
		decoded := new(pb.DecisionRequest)
		require.NoError(t, proto.Unmarshal(ours.Materialize(), decoded))
		assert.True(t, proto.Equal(request, decoded))
		ours.Free()

		theirs, err := proto.Marshal(request)
		require.NoError(t, err)
		decoded.Reset()
		require.NoError(t, codec.Unmarshal(mem.BufferSlice{mem.SliceBuffer(theirs)}, decoded))
		clear(theirs) // gRPC reuses its buffers
		assert.True(t, proto.Equal(request, decoded))
	}
}
