"""A thin file for each subcommand."""
