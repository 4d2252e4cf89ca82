"""A web worker for the tests: python -m tests.service.routing URL FOLDER NAME.

It routes the same users round and round until FOLDER/stop exists, and then prints what it did.
"""

import json
import sys
import time
from collections import Counter
from pathlib import Path

from streamsel.service import Router


def main(url, folder, name):
    served, told = {}, Counter()
    with Router(url, "shop", patience=100) as router:
        while not Path(folder, "stop").exists():
            for user in range(300):
                visit = router.route(f"u{user}")
                served.setdefault(user, set()).add(visit.candidate)
                router.tell(visit, reward=1, metrics={"ms": 5})
                told[visit.candidate] += 1
            with Path(folder, name).open("a") as rounds:
                rounds.write(".")
            time.sleep(0.05)
    print(
        json.dumps({"served": {user: sorted(each) for user, each in served.items()}, "told": told})
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
