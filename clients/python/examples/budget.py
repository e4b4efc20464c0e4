"""Caps the replicas of a Deployment, whether they are set by an edit or by kubectl scale."""

import postern


class Budget(postern.Params):
    max: int

    def __post_init__(self) -> None:
        if self.max < 1:
            raise ValueError("max: must be at least 1")


def cap_replicas(req: postern.Request, budget: Budget) -> postern.Result:
    replicas = req.object["spec"]["replicas"]
    wanted = replicas.integer or 0
    current = req.old_object["spec"]["replicas"].integer or 0
    if wanted > budget.max and wanted > current:
        return postern.deny("too many replicas", replicas.violation(f"may be at most {budget.max}"))
    return postern.allow()


if __name__ == "__main__":
    postern.main({"cap-replicas": cap_replicas})
