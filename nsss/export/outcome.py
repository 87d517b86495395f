"""What an export reports."""

from dataclasses import dataclass

from nsss.files.layouts import Format


@dataclass(frozen=True)
class Quality:
    """Mean PSNR, in dB."""

    against: str  # "held-out photos", "training photos" or "the model's own renders", with any caveat
    before: float | None  # of the model, unless it is itself the reference
    after: float  # of the file


@dataclass(frozen=True)
class Exported:
    format: Format
    components: int
    notes: list[str]  # one sentence for each thing that was dropped, moved or changed
    quality: Quality | None
