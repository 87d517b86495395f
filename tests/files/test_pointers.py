import pytest

from nsss.files.pointers import pointer_problem

ANNEXED = "../.git/annex/objects/Xk/3q/SHA256E-s9--0f.jpg/SHA256E-s9--0f.jpg"


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("version https://git-lfs.github.com/spec/v1\r\noid sha256:0f\r\nsize 9\r\n", "git lfs pull"),
        ("/annex/objects/SHA256E-s9--0f.jpg\n", "git annex get"),
        (ANNEXED, "git annex get"),
    ],
)
def test_a_pointer_is_named_with_its_cure(tmp_path, text, cure):
    (tmp_path / "a.jpg").write_text(text)
    assert cure in pointer_problem(tmp_path / "a.jpg")


def test_of_links_that_lead_nowhere_only_the_annexs_is_a_pointer(tmp_path):
    for name, target in {"annexed": ANNEXED, "broken": "gone", "loop": "loop"}.items():
        (tmp_path / name).symlink_to(target)
    (tmp_path / "text").write_text("# from /annex/objects/")
    assert "git annex get" in pointer_problem(tmp_path / "annexed")
    assert not any(pointer_problem(tmp_path / name) for name in ("broken", "loop", "text", "absent", ""))
