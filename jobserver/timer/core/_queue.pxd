cimport cython

from jobserver.timer.core cimport _heap
from jobserver.timer.core._heap cimport Entry, Heap, Link

cdef double inf

cdef class Queue
cdef class BaseQueue

@cython.final
cdef class Slot(Entry):
    cdef Queue queue
    cdef bint may_interleave
    cdef int place
    cdef append(self, Link job)

cdef class Queue(Entry):
    cdef readonly Queue parent
    cdef readonly BaseQueue base
    cdef readonly double speed, offset
    cdef Heap heap
    cdef bint is_exact
    cdef double since, grain
    @cython.locals(queue=Queue)
    cpdef double now(self) except? -1
    cdef double _time_at(self, double parents_time) except? -1
    cdef list _path(self)
    @cython.locals(slot=Slot, slot_due=double, place=Py_ssize_t)
    cpdef put(self, Link job, double due, long long order, double delay)
    cdef double _slot_due(self, double due, double delay) except? -1
    cdef bint postpone(self, Link job, double due) except -1
    @cython.locals(entry=Entry, link=Link)
    cpdef list jobs(self)
    cpdef put_entry(self, Entry entry, double due, long long order)
    cpdef remove_entry(self, Entry entry)
    cdef _tell_parents(self)
    @cython.locals(due=double)
    cdef bint _move_in_parent(self) except -1

cdef class BaseQueue(Queue):
    cdef public bint flushing
    cdef public long long fired
    cdef public object on_first_changed, on_change
    cdef readonly dict held
    cdef list recent_slots, _parked
    cdef long long _orders
    cpdef double now(self) except? -1
    cdef first_changed(self)
    cpdef note_change(self, job_or_timer)
    cpdef long long next_order(self) except -1
    @cython.locals(milliseconds="long long")
    cdef Py_ssize_t place_of(self, double due) except -1
    cpdef double next_due(self) except? -1
    @cython.locals(queue=Queue, entry=Entry, job=Link)
    cdef next_job(self)
    cdef remove(self, Link job)
    cdef _first_job_left(self, Slot slot)
    cpdef hold(self, Link job)
    cdef park(self, Link job)
    cdef list _release_parked(self)
