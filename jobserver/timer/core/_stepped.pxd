cimport cython

from jobserver.timer.core cimport _heap
from jobserver.timer.core._heap cimport Link
from jobserver.timer.core._job cimport Job
from jobserver.timer.core._queue cimport BaseQueue

cdef double inf

cdef class SteppedQueue(BaseQueue):
    cdef public double time
    cdef readonly double last_job_time
    cdef readonly long long jobs_run
    cdef public object start, run_job, on_long_job, unfinished
    cdef double _limit, _deadline, _fn_began, _chain_time
    cdef object _fn
    cdef long long _chain_budget
    cpdef double now(self) except? -1
    cdef park(self, Link job)
    cpdef bint run_until(self, double until, double deadline=*) except -1
    cdef bint _has_due_job(self) except -1
    cdef bint _flush(self, double until, double deadline) except -1
    @cython.locals(job=Job)
    cpdef bint _run_due_jobs(self) except -1
    cpdef note_job(self)
    @cython.locals(now=double)
    cpdef go_on_with(self, fn)

cdef class TrailingQueue(SteppedQueue):
    cdef public bint running
    cdef public object source
    cdef public double began
    cpdef double now(self) except? -1
    cpdef double present(self) except? -1
