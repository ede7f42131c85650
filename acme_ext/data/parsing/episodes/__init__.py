"""From `Steps` to a `Timeline`: which rows form an episode, in what order, and how it ended.

`division` does that, with the help of:

    order        Puts the rows in order of time, and drops copies.
    sequence     Gaps, repeats, resets and closing rows.
    ends         Terminated or truncated.
    lookalikes   Ignored columns that would change the episodes.

None of them judges as it goes, since it may see only a part of the log. They add to the `evidence`, from which
`verdicts` refuses the log or warns about it at the end.
"""
