cimport cython

from jobserver.timer.core._queue cimport BaseQueue

cdef double inf, LONGEST_SLEEP

cdef class RealQueue(BaseQueue):
    cdef public double planned_for
    cdef double _epoch
    @cython.locals(seconds=double)
    cpdef double now(self) except? -1
    cdef first_changed(self)
    @cython.locals(wait=double)
    cpdef double plan_flush(self) except? -1
    cpdef flush(self, double seconds)
