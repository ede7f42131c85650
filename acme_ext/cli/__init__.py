"""The `acme-ext` command: flags in, text out. Each subcommand is a module with `add_flags` and `run`."""
