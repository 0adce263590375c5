"""Tables of text, and how the terminal shows them."""

from rich.cells import cell_len

from youla.report.summary import bullets

# The first row is the heading. The last cell of a short row spans the remaining columns.
Table = list[list[str]]


def terminal(tables: dict[str, Table], notes: list[str]) -> str:
    """Return each table under its title, and then the notes."""
    lines = [line for title, table in tables.items() for line in (title, *_aligned(table), "")]
    return "\n".join([*lines, *bullets(notes)])


def percentage(share: float) -> str:
    """Return a share in few digits, and never round it to nothing."""
    return "<0.1%" if 0 < share < 1e-3 else f"{share:.1%}" if share else "0"


def _aligned(table: Table) -> list[str]:
    full = [row for row in table if len(row) == len(table[0])]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]
    widths[0] = max(cell_len(row[0]) for row in table)
    lines = []
    for row in table:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=False)]
        rest = [gap + cell for gap, cell in zip(gaps[1:], row[1:], strict=True)]
        lines.append("  " + "  ".join([row[0] + gaps[0], *rest]))
    return lines
