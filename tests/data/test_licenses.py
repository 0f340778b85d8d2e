from altrans.data.licenses import get_strictest_license, infer_license, permits_commercial_use


def test_share_alike_is_inherited_and_permits_commercial_use(tmp_path):
    license = infer_license([tmp_path / "wiki.train.raw"], [])
    assert get_strictest_license(["commercial", license]) == "share-alike"
    assert permits_commercial_use(license)
    assert not permits_commercial_use(get_strictest_license([license, "unknown"]))
