from jobserver.timer.core cimport _checks, _job, _owner
from jobserver.timer.core._job cimport KeyedJob
from jobserver.timer.core._owner cimport JobOwner

cdef class Repeat(KeyedJob):
    cdef public double _interval, _origin
    cdef public object _left, _condition, _missed
    cdef _file_next_beat(self)
    cdef double _next_beat(self, double beats_passed) except? -1
