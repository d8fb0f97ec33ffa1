"""Prints runtime/tokenizer/recent_characters.inc: what `tokenizers` knows of Unicode, and PCRE2 10.42 does not.

Run it with Python 3.11, whose Unicode version is that of PCRE2 10.42.
"""

import sys
import unicodedata

from tokenizers import Regex, pre_tokenizers

CATEGORIES = ["Lu", "Ll", "Lm", "Lo", "Mn", "Mc", "Nd", "Nl", "No", "Pd", "Po", "Sm", "Sc", "So"]
ROWS_PER_LINE = 3


def members(category: str, characters: str) -> list[int]:
    split = pre_tokenizers.Split(Regex(rf"\P{{{category}}}+"), "removed")
    return [ord(character) for run, _ in split.pre_tokenize_str(characters) for character in run]


def stand_in(code: int, category: str) -> int:
    """The nearest older character of the same category and length in UTF-8."""
    lowest, highest = (0x800, 0xFFFF) if code <= 0xFFFF else (0x10000, sys.maxunicode)
    return next(
        other
        for distance in range(1, sys.maxunicode)
        for other in (code - distance, code + distance)
        if lowest <= other <= highest and unicodedata.category(chr(other)) == category
    )


def main() -> None:
    if unicodedata.unidata_version != "14.0.0":
        sys.exit("this script needs Python 3.11")
    unassigned = "".join(chr(code) for code in range(0x40000) if unicodedata.category(chr(code)) == "Cn")
    rows: list[list[int]] = []
    for category in CATEGORIES:
        for code in members(category, unassigned):
            if rows and rows[-1][1] == code - 1 and unicodedata.category(chr(rows[-1][2])) == category:
                rows[-1][1] = code
            else:
                rows.append([code, code, stand_in(code, category)])
    cells = [f"{{0x{first:05X}, 0x{last:05X}, 0x{older:05X}}}," for first, last, older in sorted(rows)]
    print("// Written by scripts/make_recent_characters.py: first, last, an older character of their category.")
    for start in range(0, len(cells), ROWS_PER_LINE):
        print(*cells[start : start + ROWS_PER_LINE])


if __name__ == "__main__":
    main()
