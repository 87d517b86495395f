"""The CPU back end: which core and which SIMD lane runs which formula."""
