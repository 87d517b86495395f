"""Camera poses for bare photos or a video, by structure from motion."""

from nsss.poses.finding import Placement, find_poses

__all__ = ["Placement", "find_poses"]
