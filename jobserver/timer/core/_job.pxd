cimport cython

from jobserver.timer.core cimport _checks, _owner
from jobserver.timer.core._heap cimport Link
from jobserver.timer.core._owner cimport JobOwner

cdef double inf

# A million jobs may wait. One more field, or any C method, would make each 112 bytes instead of 96.
cdef class Job(Link):
    cdef public double _began
    cdef public object _fn, _args
    cdef public JobOwner _timer

cdef class KeyedJob(Job):
    cdef public object _key

cpdef checked_function(JobOwner timer, fn, args)
cpdef Job start(JobOwner timer, Job job, fn, args, double delay)
cpdef file(Job job, double delay)
cpdef file_at(Job job, double due, double delay=*)
cpdef bint is_held_back(Job job) except -1
cpdef call(Job job)
@cython.locals(keyed=KeyedJob)
cdef _key_of(Job job)
cdef _end(Job job)
