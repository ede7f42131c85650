"""From a table to `Steps`: one checked array for each role, with the rows still in the log's order.

Two things are settled for the whole log first, so that each part of it is read alike:

    column_roles The role of each column. Where some are missing, `proposal` suggests them.
    coding       The number of each action, and the categories of each column of words.

Then `conversion` makes the arrays, with the help of:

    features     Columns side by side, as an observation or an action.
    actions      Discrete or continuous.
    categories   Numbers or names.
    clock        Dates and times.
    calendar     The calendar time of each step.
    sampling     Sample weights and clusters.
    blanks       Closing rows, which hold a state alone.
    propensity   The chance of the action taken, or of one fixed action.
    unlisted     Plain columns that fill no role.
    infos        Gym's `TimeLimit.truncated`.
    boundaries   Where ids, steps and flags say that an episode stops.
"""
