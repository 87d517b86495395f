"""The GPU back end: which thread runs which formula. Importing this package loads nothing."""
