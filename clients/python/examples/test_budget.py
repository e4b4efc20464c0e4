import pytest
from budget import cap_replicas

from postern import Failure
from postern.testing import run, scale

WEB = {"apiVersion": "apps/v1", "kind": "Deployment", "spec": {"replicas": 7}}


@pytest.mark.parametrize(
    ("replicas", "verdict"),
    [
        (0, "allowed"),
        (6, "allowed"),  # over the cap, but going down
        (8, "denied: too many replicas; spec.replicas: may be at most 5"),
    ],
)
def test_cap_replicas(replicas, verdict):
    assert str(run(cap_replicas, scale(WEB, replicas), params={"max": 5})) == verdict


def test_a_cap_of_zero_is_refused():
    with pytest.raises(Failure, match="max: must be at least 1"):
        run(cap_replicas, scale(WEB, 1), params={"max": 0})
