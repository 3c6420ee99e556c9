cimport cython

@cython.final
cdef class Journal:
    cdef object target, filters, subject, stamp, address, render_key, render, meets, key_at, row_at

    cdef object key(self, row)

    cdef bint surely_had_key(self, old, key) except -1

    cdef object row(self, row)

    @cython.locals(records=list, writes=dict, place=Py_ssize_t)
    cpdef note(self, changes, origins, batch)
