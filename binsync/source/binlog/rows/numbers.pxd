cimport cython

from binsync.source.binlog.rows cimport json_buffer, slices

cdef bytes GROUP_WIDTHS
cdef Py_ssize_t GROUP_DIGITS, LARGEST_GROUP
cdef object unpack_double

@cython.locals(chars=cython.p_const_uchar, number=cython.ulonglong)
cdef unsigned long long little_endian(bytes data, Py_ssize_t at, Py_ssize_t width) except? 0xBAD

@cython.locals(number=cython.ulonglong, end=Py_ssize_t)
cdef unsigned long long big_endian(bytes data, Py_ssize_t at, Py_ssize_t width) except? 0xBAD

@cython.locals(chars=cython.p_const_uchar, number=cython.longlong)
cdef long long signed_integer(bytes data, Py_ssize_t at, Py_ssize_t width) except? -1

cdef object double_at(bytes data, Py_ssize_t at)

cpdef Py_ssize_t decimal_width(Py_ssize_t precision, Py_ssize_t scale) except -1

cdef Py_ssize_t _side_width(Py_ssize_t digits) except -1

@cython.locals(at=Py_ssize_t, digits=Py_ssize_t, count=Py_ssize_t, group=cython.longlong, begun=cython.bint)
cdef int write_decimal(
    json_buffer.JsonBuffer out, bytes data, Py_ssize_t start, Py_ssize_t precision, Py_ssize_t scale
) except -1

@cython.locals(inverted=cython.int, group=cython.longlong, index=Py_ssize_t)
cdef long long _group(bytes data, Py_ssize_t start, Py_ssize_t at, Py_ssize_t width) except -1

@cython.locals(digits=cython.int, before=cython.int, byte=cython.uchar)
cpdef bint may_be_inexact(bytes text) except -1
