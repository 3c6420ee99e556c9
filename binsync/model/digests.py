"""Short digests that checkpoints and the names of indices hold. An upgrade must not change them."""

import hashlib


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]
