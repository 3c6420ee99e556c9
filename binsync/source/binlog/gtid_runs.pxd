cimport cython

from binsync.source.binlog.rows cimport numbers, slices

cdef int GTID, MARIADB_GTID

@cython.locals(found=list, run=list, event=bytes)
cpdef list runs(events)

cdef bint _follows(bytes event, bytes last) except -1

cdef bint _agree(bytes event, bytes last, Py_ssize_t at, Py_ssize_t width) except -1

@cython.locals(number=cython.longlong, before=cython.longlong)
cdef bint _is_next(bytes event, bytes last, Py_ssize_t at) except -1
