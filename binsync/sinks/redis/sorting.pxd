cimport cython

cdef unsigned char COMMA, QUOTE

@cython.locals(stored=list, deleted=list, tagged=dict, tag=bytes, items=list, opening=cython.uchar, body=bytes)
cpdef tuple by_kind(writes)

@cython.locals(chars=cython.p_const_uchar, count=cython.uint, at=Py_ssize_t)
cpdef Py_ssize_t later_strings(bytes listed) except -1
