import numpy as np
import pytest

from altrans.models.vision.feature_transfer import ImageReader, pack_features, use_feature_batch


def test_packed_features_replace_missing_files_only_inside_the_block(tmp_path):
    paths = [tmp_path / "a", tmp_path / "b"]
    for size, path in enumerate(paths, 1):
        path.write_text("x" * size)
    driver_reader, worker_reader = (
        ImageReader("sizes", lambda paths: np.array([[path.stat().st_size] for path in paths]))
        for _ in range(2)
    )
    features = pack_features([driver_reader], paths)
    for path in paths:
        path.unlink()
    with use_feature_batch([worker_reader], features):
        assert worker_reader(paths[::-1]).tolist() == [[2], [1]]
    with pytest.raises(FileNotFoundError):
        worker_reader(paths)
