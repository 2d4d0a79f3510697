"""Fixtures that every test may use. CONTRIBUTING.md describes them."""

import os
from collections.abc import Iterator
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from tests.support import clusters, product_image
from tests.support.heavy import NeedFinder, refusing_needs
from tests.support.images import Image
from tests.support.kube import Kube

# These take minutes. Started last, they would keep one worker busy long after the others are done.
_LONG_FILES = (
    "test_bad_grafts",
    "test_delivery_outages",
    "test_installed",
    "test_kills",
    "test_patch_job",
    "test_running_pods",
)
_NEEDS = NeedFinder()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "wal_g: needs the wal-g program, so it may be skipped even in CI")
    config.addinivalue_line("markers", "heavy: needs a cluster, root, a Debian package or a download")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    # No test may find the developer's own cluster.
    os.environ["KUBECONFIG"] = os.devnull
    # Before the workers start, so that they share it.
    clusters.run_folder()


def pytest_itemcollected(item: pytest.Function) -> None:
    fixtures = [found.func for named in item._fixtureinfo.name2fixturedefs.values() for found in named]
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if _NEEDS.is_heavy(item.function, item.cls, parameters, *fixtures):
        item.add_marker("heavy")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item):
    with nullcontext() if item.get_closest_marker("heavy") else refusing_needs(item.nodeid):
        return (yield)


# Not teardown too: the last test of a file, marked or not, ends the fixtures of the others.
pytest_runtest_setup = pytest_runtest_call


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items.sort(key=lambda item: item.path.stem not in _LONG_FILES)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item):
    report = yield
    if not item.get_closest_marker("wal_g"):
        _refuse_skip(report)
    if report.failed and report.when == "call":
        _show_events(item, report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    report = yield
    _refuse_skip(report)
    return report


def _refuse_skip(report: pytest.TestReport | pytest.CollectReport) -> None:
    if report.skipped and os.environ.get("PODGRAFT_TEST_NO_SKIPS") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"PODGRAFT_TEST_NO_SKIPS is set. {report.longrepr[-1]}"


def _show_events(item: pytest.Item, report: pytest.TestReport) -> None:
    """The cluster ends with the run, and with it the reason why a pod was stuck."""
    fixtures = getattr(item, "funcargs", {}).values()
    handles = [*fixtures, *(getattr(fixture, "kube", None) for fixture in fixtures)]
    if kube := next((handle for handle in handles if isinstance(handle, Kube)), None):
        pods = kube.kubectl("get", "pods", "--request-timeout=20s", check=False).stdout
        warnings = kube.kubectl(
            "get",
            "events",
            "--field-selector=type=Warning,reason!=MissingClusterDNS",
            "--request-timeout=20s",
            check=False,
        ).stdout
        if pods or warnings:
            report.sections.append((f"pods and warnings in {kube.namespace}", pods + warnings))


def _cluster_fixture(name: str, start, pods: bool):
    @pytest.fixture(name=name)
    def fixture(request: pytest.FixtureRequest) -> Iterator[Kube]:
        with start(getattr(request, "param", clusters.V1_34), pods=pods) as kube:
            yield kube

    return fixture


api = _cluster_fixture("api", clusters.shared, pods=False)
cluster = _cluster_fixture("cluster", clusters.shared, pods=True)
private_api = _cluster_fixture("private_api", clusters.private, pods=False)
private_cluster = _cluster_fixture("private_cluster", clusters.private, pods=True)


@pytest.fixture(scope="session")
def podgraft_image() -> Image:
    return product_image.build()
