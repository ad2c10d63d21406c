cimport cython

cdef object FunctionType, MethodType, NOT_PLAIN

@cython.locals(span=double)
cpdef double delay(name, value) except? -1
cpdef function(name, value, bint allow_async=*)
