// Package fifo has a set that remembers the order of arrival. Logic that a
// simulation replays uses it wherever it would otherwise range over a map.
package fifo

import "iter"

// Set holds each value once, oldest first. The zero value is empty.
type Set[T comparable] struct {
	nodes       map[T]*node[T]
	first, last *node[T]
	spare       *node[T] // so that a set which swings between none and one allocates nothing
}

type node[T comparable] struct {
	value      T
	prev, next *node[T]
}

// Len counts the values.
func (s *Set[T]) Len() int { return len(s.nodes) }

// Has reports whether v is in the set.
func (s *Set[T]) Has(v T) bool { return s.nodes[v] != nil }

// Add puts v last, unless it is there already.
func (s *Set[T]) Add(v T) {
	if s.Has(v) {
		return
	}
	if s.nodes == nil {
		s.nodes = map[T]*node[T]{}
	}
	n := s.spare
	if s.spare = nil; n == nil {
		n = new(node[T])
	}
	*n = node[T]{value: v, prev: s.last}
	if s.last == nil {
		s.first = n
	} else {
		s.last.next = n
	}
	s.last, s.nodes[v] = n, n
}

// Remove takes v out, if it is there.
func (s *Set[T]) Remove(v T) {
	n := s.nodes[v]
	if n == nil {
		return
	}
	delete(s.nodes, v)
	if n.prev == nil {
		s.first = n.next
	} else {
		n.prev.next = n.next
	}
	if n.next == nil {
		s.last = n.prev
	} else {
		n.next.prev = n.prev
	}
	*n = node[T]{}
	s.spare = n
}

// Pop removes and returns the oldest value.
func (s *Set[T]) Pop() (v T, ok bool) {
	if s.first == nil {
		return v, false
	}
	v = s.first.value
	s.Remove(v)
	return v, true
}

// Drain pops values until none is left, those added meanwhile included.
func (s *Set[T]) Drain() iter.Seq[T] {
	return func(yield func(T) bool) {
		for v, ok := s.Pop(); ok && yield(v); v, ok = s.Pop() {
		}
	}
}

// All visits the values in order. The loop may remove the value that it is
// visiting, and no other.
func (s *Set[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for n := s.first; n != nil; {
			next := n.next
			if !yield(n.value) {
				return
			}
			n = next
		}
	}
}
