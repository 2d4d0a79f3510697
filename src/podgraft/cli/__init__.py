"""The command line: parses arguments and prints results. Each command is one module, loaded when used."""
