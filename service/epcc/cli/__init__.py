"""The `epcc` command: one thin module a subcommand, each with `configure` and `run`."""
