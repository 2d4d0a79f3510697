"""Image rules with `from: "*"`."""

import pytest

from podgraft import GraftError
from tests.engine.builders import container, graft, grafted, workload

MIRROR = graft("images: [{from: '*', to: m.io/all/}, {from: quay.io/, to: q.m.io/}]")


@pytest.mark.parametrize(
    ("image", "expected"),
    [
        ("redis:7", "m.io/all/docker.io/library/redis:7"),
        ("ghcr.io/a/b@sha256:00", "m.io/all/ghcr.io/a/b@sha256:00"),
        ("reg.io:5000/a", "m.io/all/reg.io-5000/a"),
        ("[fd00::1]:5000/a", "m.io/all/fd00--1-5000/a"),
        ("quay.io/a/b:1", "q.m.io/a/b:1"),
        ("m.io/all/ghcr.io/a", "m.io/all/ghcr.io/a"),
    ],
)
def test_the_registry_becomes_a_path_segment_once(image, expected):
    assert container(grafted(MIRROR, workload({"image": image})))["image"] == expected


@pytest.mark.parametrize(
    "spec",
    [
        "images: [{from: '*.gcr.io/', to: m.io/}]",
        "images: [{from: 'docker.io/*', to: m.io/}]",
        "images: [{from: '*', to: 'm.io/*/'}]",
        "images: [{from: '*', to: m.io}]",
        "template: {spec: {containers: [{name: app, image: 'corp/*'}]}}",
    ],
)
def test_any_other_glob_is_an_error(spec):
    with pytest.raises(GraftError):
        graft(spec)
