"""A kernel family of your own: G = (1 − m/8)^p, which ends at m = 8, with a power p = 1 + 4τ that is learned.

python examples/kernel_family.py data/train
"""

import sys

from scipy.special import beta

import nsss
from nsss.primitives import exp, log, maximum

END = 8.0


class Bounded(nsss.Family, name="bounded"):
    def falloff(self, m, tau):
        return exp((1 + 4 * tau) * log(maximum(1 - m / END, 1e-6)))

    def slopes(self, m, tau):
        """Of −ln G, along m and along τ."""
        rest = maximum(1 - m / END, 1e-6)
        return (1 + 4 * tau) / (END * rest), -4 * log(rest)

    def cut(self, peak, tau):
        """The m at which G = 1/peak."""
        return END * (1 - exp(-log(peak) / (1 + 4 * tau)))

    def line_integral(self, power, tau):
        """The 3D kernel that projects to G has the power p − ½."""
        return beta(0.5, power * (0.5 + 4 * tau) + 1)


def train(capture: nsss.Capture, steps: int = 2000) -> nsss.Mixture:
    return nsss.fit(capture, nsss.Config(steps=steps, kernel="bounded", initial_nu=2))


if __name__ == "__main__":
    capture = nsss.read_capture(sys.argv[1], max_size=400)
    print(f"{nsss.score(train(capture), capture.test).psnr:.2f} dB")
