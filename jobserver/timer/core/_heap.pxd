cimport cython

cpdef double whole(double time) noexcept

cdef class Link:
    cdef public double _due
    cdef public long long _order
    cdef readonly Link _previous, _next

cdef class Entry(Link):
    cdef Py_ssize_t _index

cdef bint _precedes(Entry entry, Entry other) except -1

@cython.final
cdef class Heap:
    cdef readonly list entries
    cpdef Entry first(self)
    @cython.locals(index=Py_ssize_t)
    cpdef bint put(self, Entry entry, double due, long long order) except -1
    @cython.locals(index=Py_ssize_t)
    cpdef bint remove(self, Entry entry) except -1
    @cython.locals(child=Py_ssize_t, parent=Py_ssize_t)
    cdef _fill(self, Py_ssize_t gap, Entry entry)
    @cython.locals(child=Py_ssize_t, first=Py_ssize_t)
    cdef Py_ssize_t _first_child(self, Py_ssize_t index) except -1
    cdef _set(self, Py_ssize_t index, Entry entry)
