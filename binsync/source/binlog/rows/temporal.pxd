cimport cython

from binsync.source.binlog.rows cimport json_buffer, numbers

cdef bytes MONTH_DAYS

cdef bint is_date(long long year, long long month, long long day) except -1

@cython.locals(bits=size_t)
cdef bint write_date(json_buffer.JsonBuffer out, bytes data, Py_ssize_t at) except -1

@cython.locals(bits=cython.ulonglong, is_valid=cython.bint)
cdef bint write_datetime(json_buffer.JsonBuffer out, bytes data, Py_ssize_t at, Py_ssize_t scale) except -1

@cython.locals(seconds=size_t, fraction=size_t, is_valid=cython.bint)
cdef bint write_timestamp(json_buffer.JsonBuffer out, bytes data, Py_ssize_t at, Py_ssize_t scale) except -1

@cython.locals(fraction_width=Py_ssize_t, half=cython.ulonglong, number=cython.ulonglong)
cdef int write_time(json_buffer.JsonBuffer out, bytes data, Py_ssize_t at, Py_ssize_t scale) except -1

cdef bint _date(json_buffer.JsonBuffer out, size_t year, size_t month, size_t day) except -1

@cython.locals(years=size_t, months=size_t)
cdef int _epoch_date(json_buffer.JsonBuffer out, size_t days) except -1

@cython.locals(months=size_t)
cdef bint _packed_date(json_buffer.JsonBuffer out, size_t bits) except -1

cdef int _clock(json_buffer.JsonBuffer out, size_t hour, size_t minute, size_t second) except -1

cdef int _fraction(json_buffer.JsonBuffer out, size_t number, Py_ssize_t scale) except -1

@cython.locals(clock=cython.ulonglong)
cdef int _duration(json_buffer.JsonBuffer out, unsigned long long number, Py_ssize_t scale) except -1

@cython.locals(out=json_buffer.JsonBuffer)
cpdef str json_date(number)

@cython.locals(out=json_buffer.JsonBuffer)
cpdef str json_time(number)
