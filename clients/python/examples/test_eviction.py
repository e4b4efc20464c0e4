from eviction import keep_primary

from postern.testing import delete, evict, run


def pod(name, role):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"role": role}}}


def test_keep_primary():
    assert str(run(keep_primary, evict(pod("db-0", "primary")))) == "denied: db-0 is the primary: fail over first"
    assert run(keep_primary, evict(pod("db-1", "standby"))).allowed
    assert run(keep_primary, delete(pod("db-0", "primary"))).allowed
