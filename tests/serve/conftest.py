import pytest

from tests.serve.servers import run_server


@pytest.fixture(scope="module")
def server(export, tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("server"), export, "saliency-fast") as running_server:
        yield running_server
