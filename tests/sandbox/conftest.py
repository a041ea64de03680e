import pytest

from evalkit.sandbox.sandbox import Sandbox
from evalkit.sandbox.settings import SandboxSettings


@pytest.fixture(autouse=True, scope="session")
def system_sandbox():
    if problem := Sandbox(SandboxSettings(), hidden=[]).problem:
        pytest.skip(problem)
