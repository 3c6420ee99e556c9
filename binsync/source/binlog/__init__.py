"""The binlog, from a socket or a file to committed transactions and their rows."""
