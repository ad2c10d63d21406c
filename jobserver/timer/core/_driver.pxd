cdef class Driver:
    cdef readonly bint runs_tasks
    cdef public object thread
    cdef readonly object inbox
    cdef object _on_error
