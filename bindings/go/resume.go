package ddpeval

// #include <ddpeval.h>
import "C"

import (
	"context"
	"unsafe"
)

// Remaining holds the samples that no rank has counted.
type Remaining struct {
	IDs      []int    // ascending; feed those samples with an "id" input
	Warnings []string // why more may be lacking, as where samples come in pieces
	_        struct{} // so that a literal must name its fields, and more can come
}

// Peek is collective. It returns the result of the samples so far, of which there may be fewer than DatasetSize. The
// session goes on.
func (s *Session) Peek(ctx context.Context) (*Result, error) { return s.peek(ctx, 0) }

// PeekLocal is local. It returns the result of this rank's samples so far, as for a progress bar.
func (s *Session) PeekLocal() (*Result, error) {
	return s.peek(context.Background(), C.DDPEVAL_PEEK_LOCAL)
}

func (s *Session) peek(ctx context.Context, flags C.uint64_t) (*Result, error) {
	return s.resultOf(ctx, func(result **C.ddpeval_result, failure *C.ddpeval_error) C.ddpeval_status {
		return C.ddpeval_peek(s.handle, flags, result, failure)
	})
}

// Save is local, and works after a peer was lost. It returns all that this rank has accumulated or loaded. To replace
// a file safely, write another beside it and rename that.
func (s *Session) Save() ([]byte, error) {
	save := func(result **C.ddpeval_result, failure *C.ddpeval_error) C.ddpeval_status {
		return C.ddpeval_save(s.handle, result, failure)
	}
	saved, err := s.resultOf(context.Background(), save)
	if err != nil {
		return nil, err
	}
	defer saved.Close()
	return valuesOf[byte](saved, "state")
}

// Load is local. It adds what Save returned for the same metrics, on any rank of any job. A state that is refused
// leaves the session as it was.
func (s *Session) Load(state []byte) error {
	return s.whileOpen(context.Background(), func(failure *C.ddpeval_error) C.ddpeval_status {
		if len(state) == 0 {
			return C.ddpeval_load(s.handle, nil, 0, failure)
		}
		// In this form cgo checks the slice alone, and not a struct with pointers that it may lie in.
		return C.ddpeval_load(s.handle, unsafe.Pointer(&state[0]), C.size_t(len(state)), failure)
	})
}

// Remaining is collective. It finds the ids from 0 to DatasetSize - 1 that no rank has counted.
func (s *Session) Remaining(ctx context.Context) (Remaining, error) {
	found, err := s.resultOf(ctx, func(result **C.ddpeval_result, failure *C.ddpeval_error) C.ddpeval_status {
		return C.ddpeval_remaining(s.handle, result, failure)
	})
	if err != nil {
		return Remaining{}, err
	}
	defer found.Close()
	ids, err := valuesOf[int](found, "ids")
	return Remaining{IDs: ids, Warnings: found.Warnings}, err
}

func (s *Session) resultOf(
	ctx context.Context, function func(**C.ddpeval_result, *C.ddpeval_error) C.ddpeval_status,
) (*Result, error) {
	var result *C.ddpeval_result
	err := s.whileOpen(ctx, func(failure *C.ddpeval_error) C.ddpeval_status { return function(&result, failure) })
	if err != nil {
		return nil, err
	}
	return newResult(result)
}

func valuesOf[T Element](result *Result, name string) ([]T, error) {
	tensor, err := result.Tensor(name)
	if err != nil {
		return nil, err
	}
	return Values[T](tensor)
}
