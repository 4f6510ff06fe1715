"""Answers an HTTP server's request for a login."""

import base64
import hashlib
import secrets
from collections.abc import Sequence
from urllib.request import parse_http_list

_HASHES = {"MD5": "md5", "SHA-256": "sha256", "SHA-512-256": "sha512_256"}


def authorization(offers: Sequence[str], user: str, password: str, target: str) -> str | None:
    """The header for the first Digest challenge that we can meet, or else for Basic, if either is offered.

    >>> authorization(["Negotiate", 'Basic realm="cam"'], "me", "x", "/")
    'Basic bWU6eA=='
    """
    for offer in (offer for offer in offers if offer.lower().startswith("digest ")):
        pairs = (part.partition("=") for part in parse_http_list(offer[7:]))
        asked = {name.lower(): value.strip('"') for name, _, value in pairs}
        if "nonce" in asked and asked.get("algorithm", "MD5").upper().removesuffix("-SESS") in _HASHES:
            return _digest(asked, user, password, target)
    if any("basic" in offer.lower() for offer in offers):
        return f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"
    return None


def _digest(asked: dict[str, str], user: str, password: str, target: str) -> str:
    """RFC 7616, for a GET."""
    algorithm, nonce, own_nonce = asked.get("algorithm", "MD5").upper(), asked["nonce"], secrets.token_hex(8)

    def hashed(*parts: str) -> str:
        return hashlib.new(_HASHES[algorithm.removesuffix("-SESS")], ":".join(parts).encode()).hexdigest()

    secret = hashed(user, asked.get("realm", ""), password)
    secret = hashed(secret, nonce, own_nonce) if algorithm.endswith("-SESS") else secret
    session = ("00000001", own_nonce, "auth") if "qop" in asked else ()
    fields: dict[str, str] = {name: asked[name] for name in ("realm", "nonce", "opaque") if name in asked}
    fields |= {
        "username": user,
        "uri": target,
        "response": hashed(secret, nonce, *session, hashed("GET", target)),
    }
    words = [f'{name}="{value}"' for name, value in fields.items()]
    words += [f"algorithm={asked['algorithm']}"] if "algorithm" in asked else []
    words += [f'qop=auth, nc=00000001, cnonce="{own_nonce}"'] if session else []
    return f"Digest {', '.join(words)}"
