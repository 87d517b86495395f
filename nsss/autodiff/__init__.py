"""Each differentiable formula, with its hand-derived adjoint right below it.

`f_backward` takes the arguments of `f`, then the loss's gradient with respect to the result of `f`, and
returns its gradient with respect to the arguments. A gradient is named `d_x`, and has the type of `x`.
Adjoints recompute what they need; inside a kernel the compiler merges the repeats.
"""

from nsss.autodiff.gradcheck import gradcheck

__all__ = ["gradcheck"]
