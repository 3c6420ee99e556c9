"""A server, or a proxy before it, may repeat our login in its error."""

import base64
from urllib.parse import quote

SHORTEST = 4  # A shorter secret occurs by chance, and the gaps would give it away.


def masked(text: str, *secrets: str | None) -> str:
    forms = {form for each in secrets if each and len(each) >= SHORTEST for form in (each, quote(each, safe=""))}
    for form in sorted(forms, key=len, reverse=True):
        text = text.replace(form, "***")
    return text


def basic_token(user: str, password: str) -> str:
    return base64.b64encode(f"{user}:{password}".encode()).decode()
