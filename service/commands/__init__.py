"""One module per group of commands. Each imports its machinery on use, so that --help is quick."""
