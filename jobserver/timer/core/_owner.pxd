from jobserver.timer.core._driver cimport Driver
from jobserver.timer.core._queue cimport Queue

cdef object get_ident

cdef class JobOwner:
    cdef readonly Driver _driver
    cdef readonly object _keyed, _unkeyed
    cdef public Queue _queue
    cdef public object _unfinished
    cdef public bint _closed
    cdef public long long _pending, _fired
    cdef _add_job(self, job, key)
    cdef _remove_job(self, job, key)

cpdef check_usable(JobOwner timer)
cpdef check_open(JobOwner timer)
cdef _with(table, key, job)
