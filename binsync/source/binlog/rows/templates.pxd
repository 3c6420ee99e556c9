cimport cython

from binsync.source.binlog.rows cimport json_buffer, slices

cdef object json_string

cdef class Cell:
    cdef Py_ssize_t start, end
    cdef bint is_number

    cdef object value(self, json_buffer.JsonBuffer out, bytes data)

    cdef int write(self, json_buffer.JsonBuffer out, bytes data) except -1

@cython.final
cdef class Slot:
    cdef bytes text
    cdef Cell cell
    cdef object convert
    cdef json_buffer.JsonBuffer scratch
    cdef bint is_quoted
    cdef Py_ssize_t start, end

    @cython.locals(cell=Cell)
    cdef int write(self, json_buffer.JsonBuffer out, bytes data) except -1

@cython.final
cdef class Template:
    cdef list slots
    cdef bytes ending

    @cython.locals(slot=Slot)
    cdef bytes filled(self, json_buffer.JsonBuffer out, bytes data)

    @cython.locals(kept=Py_ssize_t, index=Py_ssize_t, slot=Slot, former=Slot)
    cdef bytes revised(self, json_buffer.JsonBuffer out, bytes data, Template twin, bytes earlier)

@cython.locals(size=Py_ssize_t)
cdef bint is_same(bytes data, Cell one, Cell other) except -1
