package ddpeval

import (
	"reflect"
	"regexp"
	"strings"
	"unsafe"
)

// encoding is what the bits of a type of one or two bytes mean. Go has no small floats, so packages keep theirs in named
// integers, and reading one as that integer would give a wrong figure.
type encoding int

const (
	underlying encoding = iota
	halfFloat
	brainFloat
	unknownFloat
)

// opaqueCode is DLPack's type code for elements that are no numbers.
const opaqueCode = 3

var floatName = regexp.MustCompile(`(?i)float(8|16)|^(b?f|fp)(8|16)|^(half|b|brain|mini)_?float$|e\dm\d`)

func encodingOf[T Element]() encoding {
	element := reflect.TypeFor[T]()
	switch {
	case element.Size() > 2 || element.PkgPath() == "" || element.Kind() == reflect.Bool:
		return underlying
	case element == reflect.TypeFor[Float16]():
		return halfFloat
	case element == reflect.TypeFor[BFloat16]():
		return brainFloat
	}
	wide := element.Size() == 2
	switch {
	case wide && decode[T](0x3e00) == 1.5:
		return halfFloat
	case wide && decode[T](0x3fc0) == 1.5:
		return brainFloat
	case decode[T](0x3c) == 0x3c:
		return underlying
	case !wide && isFloat8(decode[T](0x3c), decode[T](0x44)),
		wide && strings.EqualFold(element.Name(), "half"),
		floatName.MatchString(element.Name()):
		return unknownFloat
	}
	return underlying
}

// isFloat8 tells whether 0x3c and 0x44 mean these numbers in E4M3 or E5M2, with either of the usual biases.
func isFloat8(lower, higher float32) bool {
	return (lower == 1.5 || lower == 0.75) && higher == 2*lower || (lower == 1 || lower == 0.5) && higher == 4*lower
}

// decode returns the number that the type's own method makes of some bits. That is zero if it has no such method, or if
// the method panics, as one that looks a code up in a table may.
func decode[T Element](bits uint16) float32 {
	defer func() { _ = recover() }()
	var value T
	if unsafe.Sizeof(value) == 1 {
		*(*uint8)(unsafe.Pointer(&value)) = uint8(bits)
	} else {
		*(*uint16)(unsafe.Pointer(&value)) = bits
	}
	switch number := any(&value).(type) {
	case interface{ Float32() float32 }:
		return number.Float32()
	case interface{ ToFloat32() float32 }:
		return number.ToFloat32()
	}
	return 0
}
