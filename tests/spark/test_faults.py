import pytest

from benchmarks.faults import quick
from benchmarks.faults.rig import open_rig

pytestmark = pytest.mark.spark


@pytest.mark.parametrize("fault", quick.FAULTS)
def test_no_task_is_harmed(fault, thrift, postgres):
    with open_rig(thrift.server, thrift.port, postgres, {}) as fresh:
        assert fault(fresh) is None
