// Package wire is the encoding that both ends of a Go call to a decider share.
package wire

import (
	"slices"
	"unsafe"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "github.com/postern-dev/postern/proto/postern/v1"
)

// largeRequest is the size from which a copy of the objects costs more than a list of parts.
const largeRequest = 32 << 10

// NewCodec returns gRPC's protobuf codec with a short cut for DecisionRequests, the
// only large message. They go through generated code instead of reflection, and
// without gRPC's buffers, which take a whole MiB for anything over 32 KiB.
func NewCodec() encoding.CodecV2 {
	// Only an exponent beyond the machine's word size is an error.
	pool, _ := mem.NewBinaryTieredBufferPool(11, 12, 13, 14, 15)
	return codec{encoding.GetCodecV2(grpcproto.Name), pool}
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
	if size > largeRequest {
		return marshalInPlace(request)
	}
	if mem.IsBelowBufferPoolingThreshold(size) {
		data, err := request.MarshalVT()
		return mem.BufferSlice{mem.SliceBuffer(data)}, err
	}
	data := c.pool.Get(size)
	_, err := request.MarshalToSizedBufferVT(*data)
	return mem.BufferSlice{mem.NewBuffer(data, c.pool)}, err
}

// marshalInPlace sends the objects from where they are, so that many deciders share
// one copy. Protobuf takes a message's fields in any order.
func marshalInPlace(request *pb.DecisionRequest) (mem.BufferSlice, error) {
	rest := proto.CloneOf(request)
	rest.Object, rest.OldObject, rest.Parent, rest.Via = "", "", "", nil
	data, err := rest.MarshalVT()
	parts := slices.Concat(mem.BufferSlice{mem.SliceBuffer(data)},
		field(request, "object", text(request.GetObject())...),
		field(request, "old_object", text(request.GetOldObject())...),
		field(request, "parent", text(request.GetParent())...))
	if via := request.GetVia(); via != nil && err == nil {
		rest := proto.CloneOf(via)
		rest.Object = ""
		data, err = rest.MarshalVT()
		parts = append(parts, field(request, "via", append(field(via, "object", text(via.GetObject())...), mem.SliceBuffer(data))...)...)
	}
	return parts, err
}

func field(message proto.Message, name protoreflect.Name, content ...mem.Buffer) mem.BufferSlice {
	if len(content) == 0 {
		return nil
	}
	tag := protowire.AppendTag(nil, message.ProtoReflect().Descriptor().Fields().ByName(name).Number(), protowire.BytesType)
	return append(mem.BufferSlice{mem.SliceBuffer(protowire.AppendVarint(tag, uint64(mem.BufferSlice(content).Len())))}, content...)
}

// text lends a string to gRPC, which only reads it.
func text(s string) mem.BufferSlice {
	if s == "" {
		return nil
	}
	return mem.BufferSlice{mem.SliceBuffer(unsafe.Slice(unsafe.StringData(s), len(s)))}
}

func (c codec) Unmarshal(data mem.BufferSlice, message any) error {
	request, ok := message.(*pb.DecisionRequest)
	if !ok {
		return c.CodecV2.Unmarshal(data, message)
	}
	// The strings point into this copy, which nothing else holds.
	return request.UnmarshalVTUnsafe(data.Materialize())
}
