cimport cython

from binsync.source.binlog.rows cimport slices

cdef size_t MOST_DIGITS
cdef Py_ssize_t SHORT, KEPT_SIZE
cdef unsigned char QUOTE, BACKSLASH, ZERO
cdef object b2a_base64, dumps, plain, DUMP_OPTIONS, SMALLEST, LARGEST

@cython.final
cdef class JsonBuffer:
    cdef bytearray data
    cdef unsigned char[::1] view
    cdef Py_ssize_t size, capacity

    cdef int use(self, bytearray data) except -1

    @cython.locals(at=Py_ssize_t)
    cdef inline Py_ssize_t claim(self, Py_ssize_t count) except -1

    cdef int grow(self, Py_ssize_t count) except -1

    @cython.locals(at=size_t)
    cdef int byte(self, unsigned char byte) except -1

    @cython.locals(at=Py_ssize_t)
    cdef int append(self, bytes text) except -1

    cdef int extend(self, bytes source, Py_ssize_t start, Py_ssize_t end) except -1

    cdef inline int put(self, Py_ssize_t at, bytes source, Py_ssize_t start, Py_ssize_t end) except -1

    cdef int put_long(self, Py_ssize_t at, bytes source, Py_ssize_t start, Py_ssize_t end) except -1

    @cython.locals(needed=size_t, limit=cython.ulonglong, at=size_t)
    cdef int digits(self, unsigned long long number, size_t count) except -1

    @cython.locals(at=size_t)
    cdef int pair(self, unsigned char before, size_t number) except -1

    @cython.locals(below=cython.ulonglong)
    cdef int integer(self, long long number) except -1

    @cython.locals(at=size_t)
    cdef int string(self, bytes source, Py_ssize_t start, Py_ssize_t end) except -1

    cdef int value(self, value) except -1

    @cython.locals(at=Py_ssize_t)
    cdef bint add_compacted(self, bytes text) except -1

    cdef int end_moment(self, Py_ssize_t start, bint is_valid) except -1

    cdef int quote_from(self, Py_ssize_t start) except -1

    @cython.locals(text=bytes, at=size_t)
    cdef int enclose(self, Py_ssize_t start) except -1

    @cython.locals(size=Py_ssize_t)
    cdef bytes take(self)

    @cython.locals(size=Py_ssize_t)
    cdef str text(self)

    cdef int release(self) except -1

@cython.locals(place=Py_ssize_t)
cdef int _fill(unsigned char[::1] view, const unsigned char* chars, size_t start) except -1

@cython.locals(place=size_t)
cdef int _copy(unsigned char[::1] view, size_t at, const unsigned char* chars, size_t start, size_t size) except -1

cdef int _write_digits(unsigned char[::1] view, size_t at, unsigned long long number, size_t count) except -1

@cython.locals(at=size_t, is_in_string=cython.bint, byte=cython.uchar)
cdef Py_ssize_t _write_compacted(unsigned char[::1] view, size_t start, bytes text) except -1

@cython.locals(byte=cython.uchar)
cdef Py_ssize_t _write_quoted(unsigned char[::1] view, size_t at, bytes text) except -1
