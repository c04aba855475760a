"""Seeds hashed from names, so that adding one model or run moves no other."""

import hashlib
import json


def seed_for(*names: str | int) -> int:
    digest = hashlib.sha256(json.dumps(names).encode()).digest()
    return int.from_bytes(digest[:8], "big") >> 1
