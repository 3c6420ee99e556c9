cimport cython

from binsync.source.binlog.rows cimport json_buffer, numbers, slices, templates, temporal

cdef int NULL_MARK, TWO_BYTES, SHORT_NUMBER, DATE_SIZE, TEXT, INTEGER, DECIMAL, DATETIME, TIMESTAMP, CONVERTED
cdef object InvalidDate

@cython.locals(at=Py_ssize_t, end=Py_ssize_t, following=Py_ssize_t)
cpdef Py_ssize_t cut(bytes buffer, list packets) except -1

cdef class TextCell(templates.Cell):
    cdef int code
    cdef object convert
    cdef bint is_valued, is_valid_json

    @cython.locals(code=cython.int, at=Py_ssize_t, end=Py_ssize_t)
    cdef object value(self, json_buffer.JsonBuffer out, bytes data)

    @cython.locals(code=cython.int, at=Py_ssize_t, end=Py_ssize_t, start=Py_ssize_t)
    cdef int write(self, json_buffer.JsonBuffer out, bytes data) except -1

    @cython.locals(at=Py_ssize_t, date_end=Py_ssize_t)
    cdef bint write_moment(self, json_buffer.JsonBuffer out, bytes data) except -1

@cython.final
cdef class RowParser:
    cdef list cells, written
    cdef json_buffer.JsonBuffer out

    @cython.locals(
        values=list, end=Py_ssize_t, place=Py_ssize_t, length=Py_ssize_t, at=Py_ssize_t, cell=TextCell,
        template=templates.Template,
    )
    cpdef tuple parse(self, bytes data)

cdef bint _is_date(bytes data, Py_ssize_t at, Py_ssize_t end) except -1

@cython.locals(text=bytes)
cdef bint _write_json(json_buffer.JsonBuffer out, bytes data, Py_ssize_t at, Py_ssize_t end) except -1

@cython.locals(first=Py_ssize_t, point=Py_ssize_t, is_padded=cython.bint, is_plain=cython.bint)
cdef int _require_number(bytes data, Py_ssize_t at, Py_ssize_t end) except -1

@cython.locals(number=cython.longlong)
cdef object _integer(bytes data, Py_ssize_t at, Py_ssize_t end)

@cython.locals(number=cython.longlong, index=Py_ssize_t, digit=cython.int)
cdef long long _digits(bytes data, Py_ssize_t at, Py_ssize_t end) except -2
