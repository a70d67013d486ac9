"""`RuleClassifier`'s test-then-train accuracy on the electricity stream, beside river's.

python benchmarks/prequential.py elecNormNew.arff
"""

import sys

from river import dummy, evaluate, metrics, tree

import streamefs


def main(path):
    records = streamefs.read(path).to_dict("records")
    pairs = [(record, record.pop("class")) for record in records]
    models = [
        streamefs.RuleClassifier(),
        tree.HoeffdingTreeClassifier(nominal_attributes=["day"]),
        dummy.NoChangeClassifier(),
    ]
    for model in models:
        print(type(model).__name__, evaluate.progressive_val_score(pairs, model, metrics.Accuracy()))
    print(*models[0].rules, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
