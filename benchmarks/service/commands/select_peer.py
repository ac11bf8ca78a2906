"""What a scikit-learn user would write in place of `select`: MODEL POOL.csv LABELS.csv COUNT OUT.csv"""

import importlib
import sys

import duckdb
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

MODELS = {
    "logistic": ("sklearn.linear_model", "LogisticRegression"),
    "forest": ("sklearn.ensemble", "RandomForestClassifier"),
}
"""Each run imports only its own."""


def select(model_name: str, pool: str, labels: str, count: str, output: str) -> None:
    """Margin sampling. It holds the pool whole, and takes only numbers."""
    database = duckdb.connect(config={"threads": 1})
    rows, known = (database.read_csv(path).fetchnumpy() for path in (pool, labels))
    names = [name for name in rows if name != "label"]
    x, known_x = (np.column_stack([table[name] for name in names]) for table in (rows, known))
    module, kind = MODELS[model_name]
    model = make_pipeline(StandardScaler(), getattr(importlib.import_module(module), kind)())
    top_two = np.sort(model.fit(known_x, known["label"]).predict_proba(x))[:, -2:]
    picks = np.argsort(top_two[:, 1] - top_two[:, 0])[: int(count)]
    np.savetxt(output, np.column_stack([picks, x[picks]]), "%.10g", ",", header=",".join(["id", *names]), comments="")


if __name__ == "__main__":
    select(*sys.argv[1:])
