import pytest

from tests.support.deployment import MortalPostgres
from tests.support.needs import lacking
from tests.support.postgres import postgres_programs
from tests.support.sql import Guarded, add_role


@pytest.fixture(scope="package")
def postgres():
    if not postgres_programs():
        lacking("PostgreSQL's server programs")
    with MortalPostgres() as server:
        add_role(server)
        yield server


@pytest.fixture
def shop(postgres, cast):
    return Guarded(postgres, cast)
