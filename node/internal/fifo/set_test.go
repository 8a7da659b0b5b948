package fifo

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSetAgreesWithASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var s Set[int]
	var want []int
	for step := range 5000 {
		switch v := random.IntN(8); random.IntN(8) {
		case 0:
			got, ok := s.Pop()
			if ok != (len(want) > 0) || (ok && got != want[0]) {
				t.Fatalf("step %d: Pop = %d, %v from %v", step, got, ok, want)
			}
			want = want[min(1, len(want)):]
		case 1, 2:
			s.Remove(v)
			want = slices.DeleteFunc(want, func(w int) bool { return w == v })
		case 3:
			for w := range s.All() {
				if w > v {
					s.Remove(w)
				}
			}
			want = slices.DeleteFunc(want, func(w int) bool { return w > v })
		default:
			if s.Add(v); !slices.Contains(want, v) {
				want = append(want, v)
			}
		}
		if got := slices.Collect(s.All()); !slices.Equal(got, want) || s.Len() != len(want) || s.Has(3) != slices.Contains(want, 3) {
			t.Fatalf("step %d: got %v, want %v", step, got, want)
		}
	}
}

func TestDrainTakesLateValuesAndLeavesTheRestOnBreak(t *testing.T) {
	var s Set[int]
	var got []int
	s.Add(1)
	for v := range s.Drain() {
		if got = append(got, v); v == 3 {
			break
		}
		s.Add(2 * v)
		s.Add(2*v + 1)
	}
	if rest := slices.Collect(s.All()); !slices.Equal(got, []int{1, 2, 3}) || !slices.Equal(rest, []int{4, 5}) {
		t.Errorf("drained %v and left %v", got, rest)
	}
}

func TestSwingingBetweenNoneAndOneAllocatesNothing(t *testing.T) {
	var s Set[int]
	if n := testing.AllocsPerRun(100, func() { s.Add(1); s.Pop() }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
