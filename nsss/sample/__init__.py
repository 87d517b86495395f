"""The built-in capture: a toy train, ray-traced without the splat renderer."""

from nsss.sample.write import write_sample

__all__ = ["write_sample"]
