"""backfold demo"""

from pathlib import Path


def demo() -> None:
    """Simulate a robot arm, fit a model, solve and check it, in a new folder backfold-demo."""
    import numpy as np

    from backfold.reports.demo import TARGET, run_demo

    result = run_demo(Path())
    model = result.folder / "model.safetensors"
    typical, worst = 1000 * np.quantile(result.true, [0.5, 1])
    print(
        f"\nDesigns for height {TARGET['height']} and reach {TARGET['reach']}:\n{result.designs}\n",
        f"On {len(result.true)} new targets, the 2 m arm missed by {typical:.2f} mm (median), {worst:.1f} mm at worst.",
        f"The runs, the model and the designs are in {result.folder}. Open {result.folder / 'demo.png'}, then try:\n",
        f"  backfold solve {model} --target height=-0.5 --target reach=1.6 --fixed rail=0 --proposals 3",
        f"  backfold report {model} --target height=-0.5 --target reach=1.6 -o {result.folder / 'report.html'}",
        sep="\n",
    )
