import pytest

from nsss.capture.disk import Disk
from nsss.capture.foreign import find_foreign_poses

EXPORTS = [
    ("Metashape", "Scan.XML", '<?xml?>\r\n<document>\r\n <chunk label="a">\r\n  <sensors next_id="1">'),
    ("Metashape", "scan.psx", "<document/>"),
    ("RealityScan", "scan.csv", "#name,x,y,alt,heading,pitch,roll,f,px,py,k1,k2,k3,k4,t1,t2\n"),
    ("RealityScan", "scan.csv", '\ufeff"#name";"x";"y";"alt";"yaw";"pitch";"roll";"f_35mm"\r\n'),
    ("RealityScan", "images/0.xmp", "<xcr:Position>1 2 3</xcr:Position>"),
    ("Polycam", "corrected_cameras/17.json", '{"fx": 1, "t_00": 1}'),
    ("Record3D", "metadata.json", '{"K": [], "poses": [[0, 0, 0, 1, 0, 0, 0]]}'),
    ("Record3D", "metadata", '{"perFrameIntrinsicCoeffs":[[1]]}'),
    ("OpenSfM", "opensfm/reconstruction.topocentric.json", '[{"cameras": {}, "shots": {}}]'),
    ("Meshroom", "cameras.sfm", '{"views": [], "poses": []}'),
    ("OpenMVG", "out/sfm_data.json", '{"sfm_data_version": "0.3"}'),
    ("Pix4D", "params/a_calibrated_camera_parameters.txt", "fileName"),
    ("Bundler", "bundle.out", "# Bundle file v0.3\n"),
    ("3d Scanner App", "frame_00000.json", '{"cameraPoseARFrame": []}'),
    ("Stray Scanner", "odometry.csv", "timestamp, frame, x, y, z, qx, qy, qz, qw\n"),
    ("LLFF", "poses_bounds.npy", ""),
]


def export(folder, name, text):
    (folder / "images").mkdir()
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


@pytest.mark.parametrize(("program", "name", "text"), EXPORTS)
def test_poses_are_named_from_the_folder_its_photos_or_the_file(tmp_path, program, name, text):
    file = export(tmp_path, name, text)
    for path in tmp_path, tmp_path / "images", file:
        message = str(find_foreign_poses(Disk(), path).refusal())
        assert message.startswith(f"{file}: holds {program}") and "`nsss poses`" in message


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("images/0.xmp", '<rdf:Description crs:Exposure2012="+0.3"/>'),
        ("images/0.jpg.json", '{"title": "0.jpg", "geoData": {}}'),
        ("metadata.json", '{"title": "Yoga poses"}'),
        ("C0001M01.XML", "<NonRealTimeMeta/>"),
        ("gps.csv", "name,x,y,alt\n"),
        ("MeshroomCache/cameraInit.sfm", '{"views": []}'),
    ],
)
def test_other_files_beside_photos_are_no_poses(tmp_path, name, text):
    export(tmp_path, name, text)
    assert find_foreign_poses(Disk(), tmp_path) is None


def test_a_neighbours_poses_do_not_count(tmp_path):
    export(tmp_path, "cameras.sfm", '{"views": []}')
    (tmp_path / "garden").mkdir()
    assert find_foreign_poses(Disk(), tmp_path / "garden") is None
