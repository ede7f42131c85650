"""What goes into a policy and what comes out: columns by name, and actions by name."""
