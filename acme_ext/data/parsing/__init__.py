"""From a table to a `Dataset`: first the `roles`, then the `columns` as arrays, and then the `episodes`."""
