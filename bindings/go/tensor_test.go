package ddpeval_test

import (
	"math"
	"testing"
	"unsafe"

	. "ddpeval"
)

type label int16

var linkerAllocated = [2]float32{0.5, 1.5}

func TestEveryElementTypeKeepsItsValue(t *testing.T) {
	comm := alone(t)
	for expected, tensors := range map[float64][]Tensor{
		-2:  {vector[int8](-3, 1), vector[label](-3, 1), vector[int32](-3, 1), vector[int64](-3, 1), vector(-3, 1)},
		201: {vector[uint8](200, 1), vector[uint16](201), vector[uint32](201), vector[uint64](201), vector[uint](201)},
		2:   {Vector(linkerAllocated[:]), vector(0.5, 1.5), vector(true, false, true)},
		1.5: {vector[Float16](0x3e00), vector[BFloat16](0x3fc0)},
		0:   {Vector[float32](nil), Vector(make([]float32, 0, 4))},
	} {
		for _, tensor := range tensors {
			equal(t, must(must(evaluate(comm, Config{Metrics: "sum(input=x)"}, Batch{"x": tensor})).Scalar("sum")), expected)
		}
	}
}

// These stand for other packages' types. The methods are right for normal numbers above zero.
type (
	ieeeHalf   uint16
	brainHalf  uint16
	fixedPoint int16
	level      uint8
	Half       uint16
	Float8E4M3 uint8
	halftone   uint8
	tiny       uint8
	grade      uint8
	FloatClass int16
)

func (h ieeeHalf) Float32() float32     { return math.Float32frombits(uint32(h)<<13 + (127-15)<<23) }
func (h *brainHalf) ToFloat32() float32 { return math.Float32frombits(uint32(*h) << 16) }
func (f fixedPoint) Float32() float32   { return float32(f) / 256 }
func (t tiny) Float32() float32         { return math.Float32frombits(uint32(t)<<20 + (127-7)<<23) }
func (g grade) Float32() float32        { return []float32{0, 2.5, 3, 4}[g] }
func (l level) Float32() float32        { return float32(l) }

func TestOtherPackagesFloatsAreNeverReadAsIntegers(t *testing.T) {
	comm, config, target := alone(t), Config{Metrics: "mse"}, vector[float32](1, 2, 3)
	for _, tensor := range []Tensor{
		vector[ieeeHalf](0x3c00, 0x4000, 0x4200),
		vector[brainHalf](0x3f80, 0x4000, 0x4040),
		vector[level](1, 2, 3),
		vector[halftone](1, 2, 3),
		vector[fixedPoint](1, 2, 3),
		vector[grade](1, 2, 3),
		vector[FloatClass](1, 2, 3),
	} {
		equal(t, must(must(evaluate(comm, config, Batch{"prediction": tensor, "target": target})).Scalar("mse")), 0)
	}
	for _, tensor := range []Tensor{vector[tiny](0x38, 0x40, 0x44), vector[Half](1, 2, 3), vector[Float8E4M3](1, 2, 3)} {
		_, err := evaluate(comm, config, Batch{"prediction": tensor, "target": target})
		failure(t, err, ErrBadInput, "prediction has a type that is not supported")
	}
	equal(t, entry[Half](must(comm.Gather(background, vector[Half](7), AllRanks, 0)), "rows"), []Half{7})
}

func TestStridesOfAnySignAreFollowed(t *testing.T) {
	comm, data := alone(t), []byte{0, 1, 2, 3, 4, 5}
	read := func(shape, strides []int) []byte {
		return entry[byte](must(comm.Gather(background, must(NewStrided(data, shape, strides)), AllRanks, 0)), "rows")
	}
	equal(t, read([]int{3, 2}, []int{1, 3}), []byte{0, 3, 1, 4, 2, 5})
	equal(t, read([]int{2, 3}, []int{-3, 1}), []byte{3, 4, 5, 0, 1, 2})
	equal(t, read([]int{3}, []int{0}), []byte{0, 0, 0})
}

func TestNoViewReachesPastItsSlice(t *testing.T) {
	data := make([]float32, 6)
	for _, shape := range [][]int{{7}, {5}, {}, {-2, -3}, {1<<62 + 1, 4, 6}, {math.MaxInt, math.MaxInt, 6}} {
		failure(t, errorOf(NewTensor(data, shape...)), ErrBadInput, "does not have shape")
	}
	for _, axis := range [][]int{{4, 2}, {4, -2}, {2, math.MinInt}, {3, math.MinInt}, {math.MaxInt, math.MaxInt}} {
		failure(t, errorOf(NewStrided(data, axis[:1], axis[1:])), ErrBadInput, "reaches past")
	}
	failure(t, errorOf(NewStrided(data[:0], nil, nil)), ErrBadInput, "reaches past")
	failure(t, errorOf(NewStrided(data, []int{-1}, []int{1})), ErrBadInput, "negative")
	failure(t, errorOf(NewStrided(data, []int{2, 3}, []int{1})), ErrBadInput, "one stride for each axis")
	failure(t, errorOf(Values[int32](Vector(data))), ErrBadInput, "holds float32, not int32")
	failure(t, errorOf(Values[float32](must(NewStrided(data, []int{3}, []int{2})))), ErrBadInput, "row-major")
}

func TestARawTensorsDeviceReachesTheLibrary(t *testing.T) {
	comm, data := alone(t), []float32{1, 2}
	on := func(device Device) Tensor {
		return must(UnsafeTensor(unsafe.Pointer(&data[0]), device, DTypeOf[float32](), []int{2}, nil))
	}
	config, impossible := Config{Metrics: "sum(input=x)"}, Device{Type: CUDA, ID: -7}
	equal(t, must(must(evaluate(comm, config, Batch{"x": on(Device{})})).Scalar("sum")), 3)
	failure(t, errorOf(Values[float32](on(impossible))), ErrBadInput, "CUDA device -7")
	const legacyStream Stream = 1
	session := must(comm.Begin(background, config))
	defer session.Close()
	failure(t, session.UpdateOn(legacyStream, Batch{"x": on(impossible)}), ErrBadInput, "type 2, id -7")
}
