"""Holds the eviction of a database's primary until it has failed over."""

import postern


def keep_primary(req: postern.Request) -> postern.Result:
    if req.is_eviction and req.parent.label("role") == "primary":
        return postern.deny(f"{req.display_name} is the primary: fail over first")
    return postern.allow()


if __name__ == "__main__":
    postern.main({"keep-primary": keep_primary})
