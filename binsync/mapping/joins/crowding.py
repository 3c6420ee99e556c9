"""Whether to read many parents' children together, or to seek each parent's first ones apart.

Only seeking lets a limit spare rows, but it is slow where parents have few children. So they are read together up to
an allowance of rows for each parent, and sought once that is used up. Either way gives the same documents.
"""

FEW_PARENTS = 64  # Seeking for so many takes a few milliseconds.
FIRST_ALLOWANCE = 10  # Small, since what has been read is lost when it runs out.
SMALL_ALLOWANCE = 4  # For few parents, where seeking is cheap anyway.
ROWS_PER_SEEK = 150  # Reading so many takes as long as one seek.
LONGEST_STREAK = 32


class Crowding:
    """What one query has learnt of its parents. An allowance of None says to seek."""

    def __init__(self) -> None:
        self.rows_each = FIRST_ALLOWANCE
        self.streak = 0  # It doubles while parents stay crowded, so that one crowded chunk doesn't slow the next.
        self.seeks_left = 0

    def allowance(self, parents: int, tries_together: bool) -> int | None:
        if parents <= FEW_PARENTS:
            return SMALL_ALLOWANCE if tries_together else None
        if self.seeks_left:
            self.seeks_left -= 1
            return None
        return self.rows_each

    def note_fit(self, parents: int) -> None:
        if parents > FEW_PARENTS:
            self.streak = 0

    def after_overflow(self, parents: int, rows_each: int) -> int | None:
        """`rows_each` is of the parents that the read reached."""
        if parents <= FEW_PARENTS:
            return None
        if max(self.rows_each, rows_each) < ROWS_PER_SEEK:
            self.rows_each = ROWS_PER_SEEK
            return self.rows_each
        self.seeks_left, self.streak = self.streak, min(2 * self.streak + 1, LONGEST_STREAK)
        return None
