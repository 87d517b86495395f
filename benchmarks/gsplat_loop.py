"""Training steps with gsplat 1.5.3 and its MCMC strategy, which come without a trainer."""

import gsplat
import numpy as np
import torch
from torch.nn.functional import conv2d

from nsss.autodiff.loss import C1, C2, WINDOW, WINDOW_RADIUS

# The 3DGS-MCMC recipe's, with the centres' rate as it is at the end of a run.
RATES = {"means": 1.6e-6, "scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 2.5e-3 / 20}
SSIM_WEIGHT, PENALTY = 0.2, 0.01


class GsplatTrainer:
    """Gaussians with the places, shapes, colours and absolute opacities of a model's components."""

    def __init__(self, model, cameras, photos, device="cuda"):
        def tensor(array):
            return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=device)

        arrays = {
            "means": model.means,
            "scales": model.log_scales,
            "quats": model.quaternions,
            "opacities": np.abs(model.opacities),
            "sh0": model.harmonics[:, :1],
            "shN": model.harmonics[:, 1:],
        }
        values = {name: tensor(array) for name, array in arrays.items()}
        values["opacities"] = torch.logit(values["opacities"], eps=1e-6)
        self.splats = {name: torch.nn.Parameter(value) for name, value in values.items()}
        self.optimisers = {
            name: torch.optim.Adam([value], lr=RATES[name], eps=1e-15, fused=True)
            for name, value in self.splats.items()
        }
        self.strategy = gsplat.MCMCStrategy(cap_max=len(model))
        self.strategy.check_sanity(self.splats, self.optimisers)
        self.state = self.strategy.initialize_state()
        self.steps = self.strategy.refine_stop_iter  # past relocation, as nsss's trainer is past relocation

        self.settings = {"sh_degree": model.sh_degree, "near_plane": model.settings.near, "packed": False}
        self.views = [
            (
                tensor(_pose(camera, model.origin))[None],
                tensor(_lens(camera))[None],
                camera.width,
                camera.height,
            )
            for camera in cameras
        ]
        self.targets = [tensor(photo.over() / 255)[None] for photo in photos]
        self.window = tensor(np.tile(WINDOW, (15, 1, 1, 1)))  # for five terms of three channels
        self.loss_spans = []

    def render(self, view):
        """The (1, height, width, 3) image, and what the strategy is to be told."""
        splats = self.splats
        image, _, info = gsplat.rasterization(
            *(splats["means"], splats["quats"], splats["scales"].exp(), splats["opacities"].sigmoid()),
            torch.cat([splats["sh0"], splats["shN"]], dim=1),
            *self.views[view],
            **self.settings,
        )
        return image, info

    def step(self):
        view = self.steps % len(self.views)
        image, info = self.render(view)

        started, leaf = _stamp(), image.detach().requires_grad_()
        self._loss(leaf, self.targets[view]).backward()
        self.loss_spans.append((started, _stamp()))

        penalty = PENALTY * (self.splats["opacities"].sigmoid().mean() + self.splats["scales"].exp().mean())
        torch.autograd.backward([image, penalty], [leaf.grad, None])
        for optimiser in self.optimisers.values():
            optimiser.step()
            optimiser.zero_grad(set_to_none=True)
        self.strategy.step_post_backward(
            self.splats, self.optimisers, self.state, self.steps, info, RATES["means"]
        )
        self.steps += 1

    def take_steps(self, steps):
        for _ in range(steps):
            self.step()
        torch.cuda.synchronize()

    def loss_seconds(self):
        """The mean over `loss_spans`, forward and backward."""
        return np.mean([start.elapsed_time(end) for start, end in self.loss_spans]) / 1e3

    def _loss(self, image, target):
        x, y = image.permute(0, 3, 1, 2), target.permute(0, 3, 1, 2)
        terms = torch.cat([x, y, x * x, y * y, x * y], dim=1)
        terms = conv2d(terms, self.window, padding=(0, WINDOW_RADIUS), groups=len(self.window))
        terms = conv2d(
            terms, self.window.transpose(2, 3), padding=(WINDOW_RADIUS, 0), groups=len(self.window)
        )
        mean_x, mean_y, xx, yy, xy = terms.chunk(5, dim=1)
        cross, power = mean_x * mean_y, mean_x * mean_x + mean_y * mean_y
        ssim = (2 * cross + C1) * (2 * (xy - cross) + C2) / ((power + C1) * (xx + yy - power + C2))
        return (1 - SSIM_WEIGHT) * (x - y).abs().mean() + SSIM_WEIGHT * (1 - ssim.mean())


def _stamp():
    event = torch.cuda.Event(enable_timing=True)
    event.record()
    return event


def _pose(camera, origin):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = camera.rotation, camera.translation + camera.rotation @ origin
    return pose


def _lens(camera):
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
