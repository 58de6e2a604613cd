"""Small declarations to vary, and the rates to check them by."""

import numpy as np
import pandas as pd

from fairstream_eval.scenario import parse_scenario

COLUMNS = {
    "group": {"values": ["A", "B"], "shares": [3, 1]},
    "skill": {"values": [0, 1, 2], "parents": ["group"], "shares": [[2, 3, 5], [6, 3, 1]]},
    "town": {"values": ["north", "south"]},
    "mark": {"sum": {"skill": 10}},
}
ROLES = {"sensitive": "group", "target": "mark", "positive": {"at_least": 20}}


def declared(*changes, columns=None, **keys):
    return {
        **ROLES,
        "population": {"columns": COLUMNS | (columns or {})},
        "concepts": {"changed": list(changes)},
        "timeline": [{"concept": "changed", "rows": 40_000}],
        **keys,
    }


def write_people(path, n_rows=2_000):
    """A table with exactly the shares of COLUMNS, and each row's number."""
    cells = [("A", 0)] * 6 + [("A", 1)] * 9 + [("A", 2)] * 15
    cells += [("B", 0)] * 6 + [("B", 1)] * 3 + [("B", 2)]
    frame = pd.DataFrame(cells * (n_rows // 40), columns=["group", "skill"])
    frame = frame.assign(id=np.arange(n_rows), mark=frame.skill * 10)
    frame.to_csv(path, index=False)
    return frame


def from_file(path, *changes, rows=2_000, **keys):
    timeline = [{"concept": "changed", "rows": rows}]
    given = {"data": str(path), "concepts": {"changed": list(changes)}, "timeline": timeline}
    return parse_scenario(ROLES | given | keys)


def label_rates(stream, start=0, stop=None):
    labels, groups = stream.labels[start:stop], stream.groups[start:stop]
    return [labels[groups == group].mean() for group in stream.schema.groups]
