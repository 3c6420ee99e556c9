cimport cython

cdef Py_ssize_t LOOPED

cdef const unsigned char* readable(bytes data, Py_ssize_t start, Py_ssize_t end) except NULL

@cython.locals(chars=cython.p_char)
cdef bytes piece(bytes data, Py_ssize_t start, Py_ssize_t end)

@cython.locals(chars=cython.p_char, copy=object)
cdef bytes copied(bytearray data, Py_ssize_t start, Py_ssize_t end)

@cython.locals(chars=cython.p_const_uchar, other_chars=cython.p_const_uchar, difference=cython.uchar, at=Py_ssize_t)
cdef bint are_equal(bytes one, Py_ssize_t start, bytes other, Py_ssize_t other_start, Py_ssize_t size) except -1

@cython.locals(chars=cython.p_const_uchar, is_odd=cython.uchar, byte=cython.uchar, at=Py_ssize_t)
cdef bint is_plain(bytes data, Py_ssize_t start, Py_ssize_t end) except -1
