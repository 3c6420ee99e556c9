cimport cython

from binsync.source.binlog.rows cimport slices

cdef object crc32, CRC_RESIDUE
cdef Py_ssize_t PACKET_HEAD, FULL_PACKET
cdef int FORMAT, PAYLOAD, ROTATE
cdef bytes RESET_HEAD

@cython.final
cdef class Framer:
    cdef bytearray buffer
    cdef object view
    cdef list continued
    cdef Py_ssize_t filled
    cdef public Py_ssize_t lacking
    cdef public object checksums, ended

    @cython.locals(events=list, at=Py_ssize_t, following=Py_ssize_t)
    cpdef list take(self, Py_ssize_t count)

    @cython.locals(buffer=bytearray, following=Py_ssize_t, index=Py_ssize_t)
    cdef Py_ssize_t _usual_packets(self, Py_ssize_t at, list events) except -1

    cdef Py_ssize_t _end_of(self, Py_ssize_t at) except -1

    @cython.locals(buffer=bytearray, start=Py_ssize_t, end=Py_ssize_t)
    cdef Py_ssize_t _unusual_packet(self, Py_ssize_t at, list events) except -1

@cython.locals(event=bytes, kind=cython.int)
cpdef bint are_plain(list events) except -1
