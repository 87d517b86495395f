"""The `nsss` command. Each module parses one subcommand, calls the library and prints.

Modules import the library inside their command, so that `nsss --help` starts at once.
"""
