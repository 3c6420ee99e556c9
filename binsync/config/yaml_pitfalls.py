"""The usual ways in which YAML reads something other than what its author meant.

Any line may hold a password, so no message here quotes the file or the parser.
"""

import re

from binsync.config.faults import Fault

QUOTE = "put the whole value in quotes"
STAR = Fault("YAML reads a value that starts with `*` as an alias", f'{QUOTE}, as in fields: "*"')
BRACE = Fault("YAML reads a value that starts with `{` as a mapping", f'{QUOTE}, as in id: "{{id}}"')
TAG = Fault(
    "YAML reads a leading `!` as a tag, and drops it", f"{QUOTE}, or write NOT in place of `!`; remove a real tag"
)
ALIAS = Fault(f"{STAR.cause}, and no anchor of this name ends above it", f"{STAR.fix}, or define the anchor first")
NO_COLON = Fault(
    "an entry between `{` and `}` has no `: value`",
    "put a space after each key's colon, and quotes around a value that holds a comma or starts with `{`",
)

UNCLOSED = Fault("a quote on this line is not closed", "close it")

START = r"^ *+(?:- +)?+(?:[\w-]+: +)?+"  # All that comes before a line's value.
SYNTAX = [
    (r"^```", Fault("this line is a Markdown code fence, not YAML", "remove it")),
    (
        r"(?:^ *|[:-])\xa0",
        Fault("this line has a no-break space where YAML needs a plain one", "type its spaces again"),
    ),
    (r"^[ \t]*\t|[:-] *\t", Fault("this line has a tab where YAML allows only spaces", "replace the tab with spaces")),
    (rf"(?:{START}|[\[,] *)\*(?:[\s,\]}}]|$)", STAR),
    (rf"{START}\{{[^\s:]*\}}", BRACE),
    (
        r"[\[{,] *(?:[\w-]+: +)?[^\s\"'\[{,][^\s\"',]*\{",
        Fault("inside `[ ]` or `{ }`, YAML takes the braces in a value for its own", f'{QUOTE}, as in ["p:{{id}}"]'),
    ),
    (rf"(?:{START}|[\[,] *)[`@%]", Fault("YAML allows no value to start with a backtick, `@` or `%`", QUOTE)),
    (
        rf"{START}\"[^\"]*\\",
        Fault("between double quotes, YAML reads a backslash as an escape", "double it, or use single quotes"),
    ),
    (
        rf"{START}(?:\"[^\"]*\"|'[^']*') *[^\s#,:\]}}]",
        Fault("this value goes on after its closing quote", f"{QUOTE} of the other kind; in a list, add the comma"),
    ),
    (rf"{START}(?:\"[^\"]*|'[^']*)$", UNCLOSED),
    (
        r"^ *+(?:- +|[\w-]+: +)++[^\[{\"'].*:(?: |$)",
        Fault("YAML reads the `: ` in this value as the end of a key", QUOTE),
    ),
    (r"^\s*[\w-]+[:=][^\s]", Fault("a key on this line is not followed by a colon and a space", "write key: value")),
]


def syntax_fault(line: str) -> Fault | None:
    """The likely reason why the parser gave up on this line."""
    return next((fault for pattern, fault in SYNTAX if re.search(pattern, line[:500])), None)


def check_unquoted(value: str, source: str, rest_of_line: str, in_list: bool) -> None:
    """Refuses a value without quotes that YAML accepted, but plainly cut short or ran together with the next."""
    if re.match(r"[ \t]+#", rest_of_line):
        splits_quotes = any(value.count(quote) % 2 and rest_of_line.count(quote) % 2 for quote in "'\"`")
        if splits_quotes or rest_of_line.lstrip().startswith("#{"):
            raise Fault("YAML reads ` #` as the start of a comment, which cuts this value short", QUOTE)
    if rest_of_line.lstrip().startswith(",") and (value.count("(") > value.count(")") or value.count("'") % 2):
        raise Fault("inside `[ ]` or `{ }`, YAML ends a value at a comma, which cuts this one short", QUOTE)
    if in_list and re.search(r"\n *- ", source):
        raise Fault(
            "the `- ` below this item is indented further, so YAML joins the two",
            f"line the dashes up; if it is a minus sign, {QUOTE}",
        )
    if value.startswith(("“", "”", "„", "‘", "’")):
        raise Fault("this value starts with a curly quote, which YAML keeps as text", 'use straight quotes: "')
