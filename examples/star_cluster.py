"""Emission lines that a young cluster and an old one explain equally well. Takes about a minute.

This is a reduced model, and three of its six lines are invented proxies: see docs/problems.md.

python examples/star_cluster.py [PLOT]
"""

import sys

import pandas as pd

import backfold as bf
from backfold.studies.abc import rejection_abc

problem = bf.problems.get("star-cluster")
x, y = problem.sample(500_000)
x, y = pd.DataFrame(x, columns=problem.x_names), pd.DataFrame(y, columns=problem.y_names)
observed = [40.44, 0.12, 1.03, 0.67, -0.77, -0.98]

draws = bf.fit(x[:20_000], y[:20_000], "cinn").sample(observed, n=5000)
print(draws.summary())
for name, found in {"cinn, 20,000 runs": draws, "ABC, 500,000 runs": rejection_abc(x, y, observed, n=200)}.items():
    print(f"{name}: older than 4 Myr with probability {(found.to_frame().age > 4).mean():.0%}")
bf.reports.corner(draws).savefig(sys.argv[1] if len(sys.argv) > 1 else "star_cluster.png", dpi=80)
