"""Trade a forest's accuracy against its size. Usage: tune.py [BUDGET [DIRECTORY]]."""

import sys

from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split

import surrogpu
from surrogpu import Choice, Integer, Objective, Real

FORESTS = {"random": RandomForestClassifier, "extra": ExtraTreesClassifier}
train_x, test_x, train_y, test_y = train_test_split(*load_digits(return_X_y=True), random_state=0)


def train(design: dict) -> dict:
    """Fit one forest."""
    forest = FORESTS[design["kind"]](
        n_estimators=design["trees"],
        max_leaf_nodes=design["leaves"],
        max_features=design["features"],
        criterion=design["criterion"],
        random_state=0,
    ).fit(train_x, train_y)
    nodes = sum(tree.tree_.node_count for tree in forest.estimators_)
    return {"accuracy": forest.score(test_x, test_y), "nodes": nodes}


problem = surrogpu.Problem(
    train,
    name="forest",
    variables={
        "kind": Choice(list(FORESTS)),
        "criterion": Choice(["gini", "entropy"]),
        "trees": Integer(1, 60, log=True),
        "leaves": Integer(4, 256, log=True),
        "features": Real(0.05, 0.8),
    },
    objectives={"accuracy": Objective("maximise", threshold=0.7), "nodes": "minimise"},
)

if __name__ == "__main__":
    budget, directory = [*sys.argv[1:], *["60", "out/forest"][len(sys.argv) - 1 :]]
    result = surrogpu.optimize(problem, budget=int(budget), directory=directory, progress=True)
    print(result.front().to_frame())
    print("The knee:", result.knee())
    print("Report:", result.report())
