cimport cython

cpdef double whole(double time) noexcept

cdef class Link:
    cdef public double _due
    cdef public long long _order
    cdef readonly Link _previous, _next

cdef class Entry(Link):
    cdef Py_ssize_t _index
    cdef double _whole_due

cdef bint _precedes(Entry entry, Entry other) except -1

@cython.final
cdef class Heap:
    cdef readonly list entries
    cpdef Entry first(self)
    @cython.locals(index=Py_ssize_t)
    cpdef bint put(self, Entry entry, double due, long long order) except -1
    @cython.locals(index=Py_ssize_t)
    cpdef bint remove(self, Entry entry) except -1
    @cython.locals(child=Entry, parent=Entry)
    cdef _fill(self, Py_ssize_t gap, Entry entry)
    @cython.locals(child=Py_ssize_t, count=Py_ssize_t, first=Entry)
    cdef Entry _first_child(self, Py_ssize_t index)
