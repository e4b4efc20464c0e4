// Package wire is what both ends of a Go call to a decider share: the encoding, and
// cheap deadlines.
package wire

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"

	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// NewCodec returns gRPC's protobuf codec with a short cut for DecisionRequests, the
// only large message. They go through generated code instead of reflection, and
// without gRPC's buffers, which take a whole MiB for anything over 32 KiB.
func NewCodec() encoding.CodecV2 {
	// Only an exponent beyond the machine's word size is an error.
	pool, _ := mem.NewBinaryTieredBufferPool(11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22)
	return codec{encoding.GetCodecV2(proto.Name), pool}
}

type codec struct {
	encoding.CodecV2
	pool mem.BufferPool
}

func (c codec) Marshal(message any) (mem.BufferSlice, error) {
	request, ok := message.(*pb.DecisionRequest)
	if !ok {
		return c.CodecV2.Marshal(message)
	}
	size := request.SizeVT()
	if mem.IsBelowBufferPoolingThreshold(size) || size > 1<<22 {
		data, err := request.MarshalVT()
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	data := c.pool.Get(size)
	_, err := request.MarshalToSizedBufferVT(*data)
	return mem.BufferSlice{mem.NewBuffer(data, c.pool)}, err
}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	request, ok := message.(*pb.DecisionRequest)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	// The strings point into this copy, which nothing else holds.
	return request.UnmarshalVTUnsafe(data.Materialize())
}
