"""What all three kinds of server have in common: addresses, TLS, and keeping logins out of errors."""
